/* What kernels are tuned by: one row for each microarchitecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *name;
    int64_t l2_bytes;     /* of one core */
    int64_t mc, nc, kc;   /* the most rows, columns and depth in a block of a float32 product */
    double rate_16;       /* multiply-adds of 16 bits in a cycle, as a multiple of float32's */
    double rate_8;        /* the same for bytes */
    bool prefers_streams; /* whether one core reads memory faster in several places at once */
    int64_t band_bytes;   /* the smallest tensor that is worth computing in bands of rows */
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
