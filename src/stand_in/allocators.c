/* Allocators, and descriptions of memory. All memory is the CPU's. */
#include "stand_in/objects.h"

#include <string.h>

static const char cpu_name[] = "Cpu";
const OrtMemoryInfo cpu_memory = {OrtDeviceAllocator, OrtMemTypeDefault, 0};

static void *default_alloc(OrtAllocator *self, size_t bytes) {
    (void)self;
    return memory_alloc_aligned(bytes);
}

static void default_free(OrtAllocator *self, void *memory) {
    (void)self;
    memory_free(memory);
}

static const OrtMemoryInfo *default_info(const OrtAllocator *self) {
    (void)self;
    return &cpu_memory;
}

OrtAllocator default_allocator = {ORT_API_VERSION, default_alloc, default_free, default_info,
                                  default_alloc};

Status allocate(OrtAllocator *allocator, size_t bytes, void **out_memory) {
    *out_memory = allocator->Alloc(allocator, bytes ? bytes : 1);
    return *out_memory ? OK : out_of_memory();
}

Status allocate_text(OrtAllocator *allocator, const char *text, char **out_copy) {
    void *room;
    TRY(allocate(allocator, strlen(text) + 1, &room));
    *out_copy = strcpy(room, text);
    return OK;
}

OrtStatus *GetAllocatorWithDefaultOptions(OrtAllocator **out) {
    NOT_NULL(out);
    *out = &default_allocator;
    return OK;
}

OrtStatus *CreateAllocator(const OrtSession *session, const OrtMemoryInfo *memory,
                           OrtAllocator **out) {
    NOT_NULL(session && memory);
    return GetAllocatorWithDefaultOptions(out);
}

OrtStatus *AllocatorAlloc(OrtAllocator *allocator, size_t bytes, void **out) {
    NOT_NULL(allocator && out);
    return allocate(allocator, bytes, out);
}

OrtStatus *AllocatorFree(OrtAllocator *allocator, void *memory) {
    NOT_NULL(allocator);
    allocator->Free(allocator, memory);
    return OK;
}

OrtStatus *AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out) {
    NOT_NULL(allocator && out);
    *out = allocator->Info(allocator);
    return OK;
}

OrtStatus *CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int id,
                            OrtMemType memory_type, OrtMemoryInfo **out) {
    NOT_NULL(name && out);
    if (strcmp(name, cpu_name) != 0)
        return fail(INGOT_ERROR_UNSUPPORTED, "Ingot has only '%s' memory, and no '%s'", cpu_name,
                    name);
    CREATE(*out);
    **out = (OrtMemoryInfo){allocator_type, memory_type, id};
    return OK;
}

OrtStatus *CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                               OrtMemoryInfo **out) {
    return CreateMemoryInfo(cpu_name, allocator_type, 0, memory_type, out);
}

void ReleaseMemoryInfo(OrtMemoryInfo *memory) {
    memory_free(memory);
}

OrtStatus *CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out) {
    NOT_NULL(a && b && out);
    *out = memcmp(a, b, sizeof *a) == 0 ? 0 : -1;
    return OK;
}

OrtStatus *MemoryInfoGetName(const OrtMemoryInfo *memory, const char **out) {
    NOT_NULL(memory && out);
    *out = cpu_name;
    return OK;
}

OrtStatus *MemoryInfoGetId(const OrtMemoryInfo *memory, int *out) {
    NOT_NULL(memory && out);
    *out = memory->id;
    return OK;
}

OrtStatus *MemoryInfoGetMemType(const OrtMemoryInfo *memory, OrtMemType *out) {
    NOT_NULL(memory && out);
    *out = memory->memory_type;
    return OK;
}

OrtStatus *MemoryInfoGetType(const OrtMemoryInfo *memory, OrtAllocatorType *out) {
    NOT_NULL(memory && out);
    *out = memory->allocator_type;
    return OK;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo *memory, OrtMemoryInfoDeviceType *out) {
    if (memory && out)
        *out = OrtMemoryInfoDeviceType_CPU;
}

/* Programs make these only to pass them to functions that have no effect. */

OrtStatus *CreateArenaCfg(size_t most_bytes, int strategy, int first_bytes, int most_dead_bytes,
                          OrtArenaCfg **out) {
    (void)most_bytes, (void)strategy, (void)first_bytes, (void)most_dead_bytes;
    NOT_NULL(out);
    *out = (OrtArenaCfg *)&default_allocator;
    return OK;
}

OrtStatus *CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                            OrtArenaCfg **out) {
    (void)keys, (void)values, (void)count;
    return CreateArenaCfg(0, 0, 0, 0, out);
}

OrtStatus *CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out) {
    NOT_NULL(out);
    *out = (OrtPrepackedWeightsContainer *)&default_allocator;
    return OK;
}
