/* What kernels are tuned by: one row for each microarchitecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How regions, slices and bands keep rows in cache; docs/architecture.md tells them apart. */
typedef struct {
    int64_t region_row;  /* the most iterations in a row of a region */
    int64_t sliced_row;  /* the most bytes in a row of a slice; kernels split a longer one better */
    int64_t slice_bytes; /* of the widest tensor in a slice of loops */
    int64_t block_bytes; /* of the widest tensor in a band, or in a slice of products */
    int64_t weight_bytes; /* the most weights that each band may read again */
    int64_t large_bytes;  /* the smallest tensor that is worth bands, or built-in kernels' slices */
    int64_t huge_bytes;   /* the smallest that is worth slices of generated steps */
} RowLimits;

typedef struct {
    const char *name;
    int64_t l2_bytes;     /* of one core */
    int64_t mc, nc, kc;   /* the most rows, columns and depth in a block of a float32 product */
    double rate_16;       /* multiply-adds of 16 bits in a cycle, as a multiple of float32's */
    double rate_8;        /* the same for bytes */
    double fip_gain;      /* what the fast inner product gains; 1 without spare adders */
    bool prefers_streams; /* whether one core reads memory faster in several places at once */
    const RowLimits *rows;
} Tuning;

typedef enum {
    TUNING_SSE,
    TUNING_HASWELL,
    TUNING_ZEN_3,
    TUNING_ALDER_LAKE,
    TUNING_SKYLAKE_X,
    TUNING_CASCADE_LAKE,
    TUNING_ZEN_5,
    TUNING_NEOVERSE_N1,
    TUNING_NEOVERSE_V1,
    TUNING_COUNT
} TuningId;

extern const Tuning tunings[TUNING_COUNT];

/* All that a kernel's geometry knows of the CPU. The fields are int64, as a descriptor's are. */
typedef struct {
    int64_t lanes, registers, features; /* see target/target.h */
    int64_t l2_bytes, mc, nc, kc, prefers_streams;
} Cpu;

/* This machine, as code for these vectors and extensions finds it. */
Cpu cpu_of_machine(int lanes, int registers, uint64_t extensions);
