#include <ingot/runtime.h>
#include <stdio.h>

int main(void) {
    float pixels[64] = {0}, scores[10];
    ingot_tensor input = {pixels, sizeof pixels, (int64_t[]){1, 64}, 2, INGOT_FLOAT};
    ingot_tensor output = {scores, sizeof scores};
    ingot_model *model = NULL;
    ingot_context *context = NULL;
    ingot_error *error = ingot_model_load("digits.ingot", NULL, &model);
    if (!error)
        error = ingot_context_create(model, NULL, &context);
    if (!error)
        error = ingot_run(context, &input, 1, &output, 1);
    int failed = error != NULL;
    if (failed)
        fprintf(stderr, "%s\n", ingot_error_message(error));
    else
        printf("the chance of a 0 is %f\n", scores[0]);
    ingot_error_free(error);
    ingot_context_free(context);
    ingot_model_free(model);
    return failed;
}
