/* The example model, for the tests that go through the public interface. */
#pragma once

#include "ingot/compiler.h"

enum { PIXELS = 64, DIGITS = 10, MOST_IMAGES = 600 };

static const char digits_path[] = "examples/digits/digits.onnx";

typedef struct {
    float pixels[MOST_IMAGES][PIXELS], scores[MOST_IMAGES][DIGITS];
} Batch;

static inline void draw_images(Batch *batch) {
    for (int image = 0; image < MOST_IMAGES; image++)
        for (int pixel = 0; pixel < PIXELS; pixel++)
            batch->pixels[image][pixel] = (float)((image + pixel * pixel) % 17);
}

static inline ingot_error *classify(ingot_context *context, Batch *batch, int64_t images) {
    ingot_tensor input = {batch->pixels, sizeof batch->pixels, (int64_t[]){images, PIXELS}, 2,
                          INGOT_FLOAT};
    return ingot_run(context, &input, 1, &(ingot_tensor){batch->scores, sizeof batch->scores}, 1);
}

static inline ingot_error *create_context(ingot_model *model, int threads, ingot_context **out) {
    return ingot_context_create(
        model, &(ingot_context_options){sizeof(ingot_context_options), threads}, out);
}
