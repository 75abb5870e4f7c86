/* Classifies handwritten digits, and times the call. train.py made the model and the samples, and
 * credits their data. */
#include <ingot/runtime.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    SIDE = 8,
    PIXELS = SIDE * SIDE,
    DIGITS = 10,
    MOST_SAMPLES = 1000,
    SHOWN = 4,
    CALLS = 100000
};

typedef struct {
    int label, answer;
    float pixels[PIXELS]; /* from 0 to 16 */
    float probabilities[DIGITS];
} Sample;

static void check(ingot_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", ingot_error_message(error));
        exit(1);
    }
}

static bool read_sample(FILE *file, Sample *sample) {
    bool good = fscanf(file, "%d", &sample->label) == 1;
    for (int i = 0; good && i < PIXELS; i++)
        good = fscanf(file, "%f", &sample->pixels[i]) == 1;
    return good;
}

static int read_samples(const char *path, Sample *samples) {
    FILE *file = fopen(path, "r");
    int count = 0;
    while (file && count < MOST_SAMPLES && read_sample(file, &samples[count]))
        count++;
    if (file)
        fclose(file);
    return count;
}

static void classify(ingot_context *context, Sample *sample) {
    static const int64_t shape[] = {1, PIXELS};
    ingot_tensor input = {sample->pixels, sizeof sample->pixels, shape, 2, INGOT_FLOAT};
    ingot_tensor output = {sample->probabilities, sizeof sample->probabilities};
    check(ingot_run(context, &input, 1, &output, 1));
    sample->answer = 0;
    for (int digit = 1; digit < DIGITS; digit++)
        if (sample->probabilities[digit] > sample->probabilities[sample->answer])
            sample->answer = digit;
}

static void show(const Sample *samples, int count) {
    for (int row = 0; row < SIDE; row++) {
        for (const Sample *sample = samples; sample < samples + count; sample++) {
            for (int column = 0; column < SIDE; column++) {
                float ink = sample->pixels[row * SIDE + column];
                printf("%s", ink > 10 ? "##" : ink > 4 ? "++" : "  ");
            }
            printf("   ");
        }
        printf("\n");
    }
    for (const Sample *sample = samples; sample < samples + count; sample++)
        printf("   %d (%5.1f%%)      ", sample->answer,
               100 * sample->probabilities[sample->answer]);
    printf("\n");
    for (const Sample *sample = samples; sample < samples + count; sample++)
        printf("   meant as %d      ", sample->label);
    printf("\n\n");
}

static double microseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    static Sample samples[MOST_SAMPLES];
    int count = argc == 3 ? read_samples(argv[2], samples) : 0;
    if (!count) {
        fprintf(stderr, "usage: classify_digits digits.ingot samples.txt\n");
        return 2;
    }
    ingot_model *model;
    ingot_context *context;
    check(ingot_model_load(argv[1], NULL, &model));
    check(ingot_context_create(model, NULL, &context));

    int right = 0;
    for (int i = 0; i < count; i++) {
        classify(context, &samples[i]);
        right += samples[i].answer == samples[i].label;
    }
    show(samples, count < SHOWN ? count : SHOWN);
    printf("%d of %d unseen digits are classified correctly\n", right, count);

    double start = microseconds();
    for (int i = 0; i < CALLS; i++)
        classify(context, &samples[i % count]);
    printf("%.2f microseconds per call\n", (microseconds() - start) / CALLS);

    ingot_context_free(context);
    ingot_model_free(model);
    return 0;
}
