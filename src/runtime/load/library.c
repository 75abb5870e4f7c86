#include "runtime/load/library.h"

#include "base/file.h"
#include "base/memory.h"
#include "runtime/fork_guard.h"
#include "target/target.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x8U
#endif

enum { LARGEST_IMAGE = 1 << 30 };

struct Library {
    Library *next;
    int references;
    Bytes image; /* a mapping of the memory file that it was opened from */
    void *handle;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
DEFINE_FORK_GUARD(&lock)
static Library *libraries;
static _Thread_local bool linking;

static const char *machine_name(uint16_t machine) {
    return machine == EM_X86_64 ? "x86-64" : machine == EM_AARCH64 ? "AArch64" : "another CPU";
}

static bool holds(Bytes image, uint64_t offset, uint64_t size) {
    return offset <= image.size && size <= image.size - offset;
}

/* Mapping a segment that is not all there would end in SIGBUS. */
static bool has_all_segments(Bytes image, const Elf64_Ehdr *header) {
    Elf64_Phdr segment;
    if (!holds(image, header->e_phoff, header->e_phnum * sizeof segment))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++) {
        memcpy(&segment, image.data + header->e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_LOAD && !holds(image, segment.p_offset, segment.p_filesz))
            return false;
    }
    return true;
}

Status library_check(Bytes image, uint16_t elf_machine) {
    static const uint8_t identity[] = {0x7F, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT};
    Elf64_Ehdr header;
    if (image.size < sizeof header || memcmp(image.data, identity, sizeof identity) != 0)
        return fail(INGOT_ERROR_INVALID_MODEL, "it is not a 64-bit little-endian ELF file");
    if (image.size > LARGEST_IMAGE)
        return fail(INGOT_ERROR_UNSUPPORTED, "it is larger than the limit of 1 GiB");
    memcpy(&header, image.data, sizeof header);
    if (header.e_type != ET_DYN)
        return fail(INGOT_ERROR_INVALID_MODEL, "it is not a shared library; link it with -shared");
    if (header.e_machine != elf_machine)
        return fail(INGOT_ERROR_UNSUPPORTED, "it is built for %s (ELF machine %d), not for %s",
                    machine_name(header.e_machine), header.e_machine, machine_name(elf_machine));
    if (!has_all_segments(image, &header))
        return fail(INGOT_ERROR_INVALID_MODEL, "it is truncated");
    return OK;
}

static Status system_failure(const char *action) {
    char buffer[128];
    return fail(INGOT_ERROR_IO, "cannot %s: %s", action, strerror_r(errno, buffer, sizeof buffer));
}

/* The dynamic linker takes a path that it has seen for the library that it found there, and the
 * numbers of descriptors repeat. So each path also spells a serial number, in steps that lead
 * nowhere: "./" for a 1 and "/" for a 0. Another copy of Ingot may have taken some. */
static void *open_under_new_path(int descriptor) {
    static uint64_t serial;
    for (;;) {
        char path[sizeof "/proc/self/fd/" + 64 * sizeof "./" + sizeof "2147483647"];
        char *end = stpcpy(path, "/proc/self/fd/");
        for (uint64_t bits = ++serial; bits; bits >>= 1)
            end = stpcpy(end, bits & 1 ? "./" : "/");
        sprintf(end, "%d", descriptor);
        void *holder = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (!holder)
            return dlopen(path, RTLD_NOW | RTLD_LOCAL);
        dlclose(holder);
    }
}

static Status link_through(int descriptor, Library *library, Bytes image) {
    if (!write_all(descriptor, image.data, image.size))
        return system_failure("copy it to a memory file");
    TRY(descriptor_map(descriptor, image.size, "its memory file", &library->image));
    library->handle = open_under_new_path(descriptor);
    return library->handle ? OK : fail(INGOT_ERROR_UNSUPPORTED, "cannot open it: %s", dlerror());
}

/* No descriptor is kept, since a program may close them all. A library is mapped and never passed
 * to execve, so its file needs no right to execute, which vm.memfd_noexec may withhold. */
static Status link_image(Library *library, Bytes image) {
    int descriptor = memfd_create("ingot", MFD_CLOEXEC | MFD_NOEXEC_SEAL);
    if (descriptor < 0 && errno == EINVAL) /* kernels before 6.3 lack the flag */
        descriptor = memfd_create("ingot", MFD_CLOEXEC);
    if (descriptor < 0)
        return system_failure("make a memory file for it");
    Status status = link_through(descriptor, library, image);
    close(descriptor);
    return status;
}

static void discard(Library *library) {
    if (library->handle)
        dlclose(library->handle);
    file_unmap(library->image);
    memory_free(library);
}

static Status find_or_open(Bytes image, Library **out_library) {
    Library *library = libraries;
    while (library && (library->image.size != image.size ||
                       memcmp(library->image.data, image.data, image.size) != 0))
        library = library->next;
    if (!library) {
        if (!(library = memory_alloc(sizeof *library)))
            return out_of_memory();
        Status status = link_image(library, image);
        if (status) {
            discard(library);
            return status;
        }
        library->next = libraries;
        libraries = library;
    }
    library->references++;
    *out_library = library;
    return OK;
}

Status library_open(Bytes image, Library **out_library) {
    TRY(library_check(image, cpu_elf_machine()));
    guard_against_fork();
    pthread_mutex_lock(&lock);
    linking = true;
    Status status = find_or_open(image, out_library);
    linking = false;
    pthread_mutex_unlock(&lock);
    return status;
}

bool library_is_linking(void) {
    return linking;
}

void library_close(Library *library) {
    pthread_mutex_lock(&lock);
    if (--library->references == 0) {
        Library **link = &libraries;
        while (*link != library)
            link = &(*link)->next;
        *link = library->next;
        linking = true;
        discard(library);
        linking = false;
    }
    pthread_mutex_unlock(&lock);
}

void *library_symbol(const Library *library, const char *name) {
    return dlsym(library->handle, name);
}
