/* What libonnxruntime.so.1 exports: the way to its table of functions. */
#include "stand_in/objects.h"

#include <stdio.h>

/* Programs call these through pointers of the slots' own types. They read no argument but the
 * first, which both of Ingot's calling conventions allow. */
typedef void AnyFunction(void);

static Status not_implemented(const char *name) {
    return fail(INGOT_ERROR_UNSUPPORTED,
                "%s is not implemented in Ingot's stand-in for ONNX Runtime", name);
}

static Status unnamed_function(void) {
    return not_implemented("this function");
}

static Status ignored_function(const void *object) {
    return object ? OK : fail(INGOT_ERROR_ARGUMENT, "a function was given a null pointer");
}

static void *empty_function(void) {
    return NULL;
}

/* Some bindings copy whole tables as they start, so each is longer than any release's. */
enum { MAIN_SLOTS = 512, OTHER_SLOTS = 256 };

static AnyFunction *const *other_table(void) {
    static AnyFunction *const table[] = {[0 ... OTHER_SLOTS - 1] = (AnyFunction *)unnamed_function};
    return table;
}

#define IMPLEMENTED(name)
#define IGNORED(name)
#define EMPTY(name)
#define OTHER_TABLE(name)
#define MISSING(name)                                                                              \
    static Status missing_##name(void) {                                                           \
        return not_implemented(#name);                                                             \
    }
#include "stand_in/slots.h"

#define IMPLEMENTED(name) SLOT_##name,
#define IGNORED IMPLEMENTED
#define EMPTY IMPLEMENTED
#define OTHER_TABLE IMPLEMENTED
#define MISSING IMPLEMENTED
enum {
#include "stand_in/slots.h"
    NAMED_SLOTS
};

#define IMPLEMENTED(name) (AnyFunction *)name,
#define IGNORED(name) (AnyFunction *)ignored_function,
#define EMPTY(name) (AnyFunction *)empty_function,
#define OTHER_TABLE(name) (AnyFunction *)other_table,
#define MISSING(name) (AnyFunction *)missing_##name,
static AnyFunction *const main_table[] = {
#include "stand_in/slots.h"
    [NAMED_SLOTS... MAIN_SLOTS - 1] = (AnyFunction *)unnamed_function,
};

static const void *get_table(uint32_t version) {
    if (version >= 1 && version <= ORT_API_VERSION)
        return main_table;
    /* Few programs look for the null, so this is all that their users will have to go by. */
    fprintf(stderr,
            "ingot: the program asks for version %u of ONNX Runtime's interface, and this library "
            "has 1 to %d\n",
            version, ORT_API_VERSION);
    return NULL;
}

static const char *get_release(void) {
    return ORT_RELEASE;
}

typedef struct {
    const void *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} OrtApiBase;

INGOT_API const OrtApiBase *OrtGetApiBase(void);
INGOT_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                                  int use_arena);

const OrtApiBase *OrtGetApiBase(void) {
    static const OrtApiBase base = {get_table, get_release};
    return &base;
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options, int use_arena) {
    (void)use_arena;
    return ignored_function(options);
}
