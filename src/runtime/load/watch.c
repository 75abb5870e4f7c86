#include "runtime/load/watch.h"

#include <string.h>
#include <time.h>

/* A write updates the modification time before the bytes, so the bytes may not have changed yet. */
static const int64_t settling_ns = 1000000000;

typedef struct {
    Arena arena;
    Bytes bytes;
} Rereading;

static void reread(void *state) {
    Rereading *rereading = state;
    const ModelFile *file = model_read(&rereading->arena, rereading->bytes);
    EACH (variant, file->variants)
        model_check_weights(&rereading->arena, file, &variant->plan);
}

static bool has_settled(int64_t stamp) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t now_stamp = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    return stamp < now_stamp - settling_ns || stamp > now_stamp + settling_ns;
}

/* The header's checksum covers all the others, so it stands for the whole file. */
static bool looks_the_same(const ingot_model *model) {
    return memcmp(model->contents.bytes.data, &model->header, sizeof model->header) == 0 &&
           !held_was_cut(&model->contents);
}

/* A file that was only touched has a new stamp too, so the checksums decide. */
static Status check_stamp(ingot_model *model) {
    int64_t stamp = held_stamp(&model->contents);
    if (stamp == model->stamp)
        return OK;
    bool settled = has_settled(stamp);
    Rereading rereading = {.bytes = model->contents.bytes};
    Status status = arena_try(&rereading.arena, reread, &rereading);
    arena_release(&rereading.arena);
    if (status && ingot_error_get_kind(status) == INGOT_ERROR_MEMORY)
        return status;
    if (status)
        model->rewritten = true;
    else if (settled)
        model->stamp = stamp;
    ingot_error_free(status);
    return OK;
}

Status model_check_file(ingot_model *model, bool ask_system) {
    if (ask_system && !model->rewritten)
        TRY(check_stamp(model));
    if (!model->rewritten && looks_the_same(model))
        return OK;
    model->rewritten = true;
    return fail(INGOT_ERROR_IO,
                "'%s' has changed since it was loaded; load it again, and next time replace it by "
                "renaming a new file over it",
                model->name);
}
