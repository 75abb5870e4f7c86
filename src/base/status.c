#include "base/status.h"

#include "base/memory.h"
#include "base/printable.h"

#include <stdio.h>
#include <string.h>

struct ingot_error {
    ingot_error_kind kind;
    const char *message;
};

static ingot_error no_memory = {INGOT_ERROR_MEMORY, "out of memory"};

Status out_of_memory(void) {
    return &no_memory;
}

/* Messages quote names from untrusted files, and end up in terminals and logs. */
static Status made_printable(Status error) {
    size_t length = write_printable(NULL, error->message, true);
    if (length == strlen(error->message))
        return error;
    ingot_error *clean = memory_alloc(sizeof *clean + length + 1);
    if (clean) {
        write_printable((char *)(clean + 1), error->message, true);
        *clean = (ingot_error){error->kind, (const char *)(clean + 1)};
    }
    memory_free(error);
    return clean ? clean : &no_memory;
}

/* The formatted text, followed by ": " and `cause` if there is one. */
static Status make_error(ingot_error_kind kind, const char *cause, const char *format,
                         va_list arguments) {
    va_list measuring;
    va_copy(measuring, arguments);
    int length = vsnprintf(NULL, 0, format, measuring);
    va_end(measuring);
    if (length < 0)
        return &no_memory;
    size_t room = (size_t)length + (cause ? strlen(cause) + 2 : 0) + 1;
    ingot_error *error = memory_alloc(sizeof *error + room);
    if (!error)
        return &no_memory;
    char *message = (char *)(error + 1);
    vsnprintf(message, room, format, arguments);
    if (cause)
        snprintf(message + length, room - (size_t)length, ": %s", cause);
    *error = (ingot_error){kind, message};
    return made_printable(error);
}

Status fail_with(ingot_error_kind kind, const char *format, va_list arguments) {
    return make_error(kind, NULL, format, arguments);
}

Status fail(ingot_error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Status status = make_error(kind, NULL, format, arguments);
    va_end(arguments);
    return status;
}

Status status_in(Status status, const char *format, ...) {
    if (!status)
        return OK;
    va_list arguments;
    va_start(arguments, format);
    Status wrapped = make_error(status->kind, status->message, format, arguments);
    va_end(arguments);
    ingot_error_free(status);
    return wrapped;
}

ingot_error_kind ingot_error_get_kind(const ingot_error *error) {
    return error->kind;
}

const char *ingot_error_message(const ingot_error *error) {
    return error->message;
}

void ingot_error_free(ingot_error *error) {
    if (error != &no_memory)
        memory_free(error);
}

const char *ingot_version(void) {
    return INGOT_VERSION;
}
