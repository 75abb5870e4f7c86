/* The value of --image-input, as people type it. */
#pragma once

#include "onnx/image/image.h"

/* NAME:SETTING=VALUE;SETTING=VALUE... */
ImageInput parse_image_input(Arena *arena, const char *text);
