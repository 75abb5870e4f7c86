/* The inputs that a command runs a model on. */
#pragma once

#include "cli/cli.h"

#define INPUT_FLAG                                                                                 \
    { "input", "NAME=FILE", "a .npy or .pb tensor, by default the next input; or an .npz", 'i' }

typedef struct {
    const char *name; /* NULL for the next input that has no value */
    const char *path;
    ingot_tensor tensor;
} Feed;
typedef LIST(Feed) Feeds;

/* The tensors in the files that a flag such as "input" names. */
Feeds read_feeds(Invocation *call, const char *flag);

/* The parts of a sequence or an optional are given one by one, as NAME.PART. */
const char *feed_name(Arena *arena, const ingot_port *port);

/* Gives every feed its name, and refuses unknown and repeated ones. Feeds without a name take, in
 * order, the inputs that are not `optional`. */
void name_feeds(Arena *arena, Feeds feeds, Strings names, const bool *optional);
Feed *find_feed(Feeds feeds, const char *name);

/* NumPy saves the types that it lacks as raw bytes, which read as unsigned integers. */
bool is_raw_form(DType given, DType wanted);

/* Converts a feed, with a note, where only its width differs from what the model takes. */
void convert_feed(Arena *arena, Feed *feed, DType wanted);

/* A seeded tensor. Its open sizes come from the shapes and dims of `hints`, or else are 1. */
ingot_tensor invent_input(Arena *arena, const ingot_port *port, uint64_t seed,
                          const ImportOptions *hints);

static inline int64_t element_count(const ingot_tensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++)
        count *= tensor->shape[i];
    return count;
}
