/* Errors: fail with the facts, and add context on the way up. */
#pragma once

#include "base/common.h"
#include "ingot/runtime.h"

#include <stdarg.h>

/* NULL on success. Whoever receives a failure passes it on or frees it. */
typedef ingot_error *Status;
#define OK ((Status)NULL)
#define MUST_CHECK __attribute__((warn_unused_result))

MUST_CHECK __attribute__((returns_nonnull)) Status fail(ingot_error_kind kind, const char *format,
                                                        ...) PRINTF_LIKE(2);
MUST_CHECK __attribute__((returns_nonnull)) Status fail_with(ingot_error_kind kind,
                                                             const char *format, va_list arguments);
/* Allocates nothing. */
MUST_CHECK __attribute__((returns_nonnull)) Status out_of_memory(void);

/* Puts "context: " before a failure's message. Success passes through. */
MUST_CHECK Status status_in(Status status, const char *format, ...) PRINTF_LIKE(2);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        Status tried_ = (call);                                                                    \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

#define TRY_IN(call, ...)                                                                          \
    do {                                                                                           \
        Status tried_ = (call);                                                                    \
        if (tried_)                                                                                \
            return status_in(tried_, __VA_ARGS__);                                                 \
    } while (0)
