/* Names, sizes and shapes as people type them. Names may hold any of the separators. */
#pragma once

#include "onnx/import.h"

typedef LIST(FixedShape) NamedShapes;

/* A copy of [start, end), without the spaces round it. */
const char *trimmed(Arena *arena, const char *start, const char *end);

/* A finite number, with a point for decimals whatever the program's locale. */
bool parse_number(Arena *arena, const char *text, double *out_number);

/* 1x3x224x224, 1,3,224,224, [1, 3, 224, 224], (5,) or []. An open size, ? or -1, gives -1. */
bool parse_shape(Arena *arena, const char *text, FixedShape *out_shape);

/* NAME=SHAPE or NAME:SHAPE, joined by semicolons, commas or spaces. */
NamedShapes parse_named_shapes(Arena *arena, const char *text);
/* Likewise, with one or more sizes to choose from, none of them open. */
NamedShapes parse_named_sizes(Arena *arena, const char *text);

typedef struct {
    const char *name; /* NULL if there was only a path */
    const char *path;
} NamedFile;

/* NAME=FILE or FILE. */
NamedFile parse_named_file(Arena *arena, const char *text);

/* Names joined by commas. A backslash keeps the next character in the name. */
Strings parse_list(Arena *arena, const char *text);

/* Words as a shell splits them: at spaces, but for those in quotes or after a backslash. */
Strings parse_words(Arena *arena, const char *text);

/* "; did you mean 'NAME'?" if one of `known` is near `given`, or else "". */
const char *suggest(Arena *arena, const char *given, Strings known);
