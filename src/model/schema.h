/* The layout of a model file, which docs/file-format.md describes. */
#pragma once

#include "model/read.h"
#include "model/records.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
               "weights are used in place, and argument blocks hold 8-byte pointers");

#define FILE_MAGIC "\x89INGOT\r\n"
enum { FILE_VERSION = 1, FILE_ALIGNMENT = 64 };

typedef struct {
    char magic[8];
    uint32_t version, section_count;
    uint64_t file_bytes;
    uint64_t table_offset, table_hash;
    uint64_t reserved[2];
    uint64_t header_hash; /* of all before it */
} FileHeader;

/* Stored in model files: append only. */
typedef enum {
    SECTION_VARIANT = 1,
    SECTION_BLOB_TABLE = 2,
    SECTION_BULK_HASHES = 3, /* optional: the hash_bulk of each blob */
    SECTION_PLUGIN = 5,
    SECTION_BATCHING = 6, /* optional: why the model cannot be batched, or empty if it can */
    SECTION_OPERATOR_STATES = 26,
} SectionType;

/* A reader skips a section of unknown type if it has this flag, and refuses the file otherwise. */
enum { SECTION_OPTIONAL = 1 };

typedef struct {
    uint32_t type, flags;
    uint64_t offset, bytes, hash;
} Section;

typedef struct {
    uint64_t offset, bytes, hash;
} BlobEntry;

_Static_assert(sizeof(FileHeader) == 64 && sizeof(Section) == 32 && sizeof(BlobEntry) == 24,
               "these are stored as they are");

/* Of StoredVariant, Plan, PlanStage, PlanStep and PlanCustom. */
extern const FieldType variant_type, plan_type, stage_type, step_type, custom_type;
/* Of the fields that index a plan's sizes and its buffers, for record_visit. */
extern const FieldType size_id_type, buffer_id_type;

/* Raises unless the plan keeps the rules of plan.h that do not depend on sizes. */
void plan_check(Arena *arena, const Plan *plan, int blob_count);
/* A part of that, for a plan whose indices are all in range. */
bool plan_states_are_proper(const Plan *plan);
