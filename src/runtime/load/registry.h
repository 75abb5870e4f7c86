/* Custom operators by type, each with at most one instance. The process has a registry, and so has
 * each model and each compilation. All functions are thread-safe, a failure leaves the registry as
 * it was, and operators' own functions never run under its lock. */
#pragma once

#include "model/partition.h"
#include "model/plan.h"

typedef struct Registry Registry;

/* Valid until its type is removed. */
typedef struct {
    const ingot_operator *op; /* of this release's size; functions that its mask hides are NULL */
    void *state;              /* what `create` gave, or NULL if there is no `create` */
} Instance;

/* NULL if memory ran out. */
Registry *registry_create(void);
/* Destroys the instances, and then closes the libraries. */
void registry_free(Registry *registry);
Registry *process_registry(void);

MUST_CHECK Status registry_add(Registry *registry, const ingot_operator *op);
/* Opens the libraries and adds all their operators, or none. `out_culprit` gets the index of the
 * library at fault. */
MUST_CHECK Status registry_add_plugins(Registry *registry, const Bytes *images, int count,
                                       int *out_culprit);
/* Copies the process's operator of this type, if there is one and `registry` has none. */
MUST_CHECK Status registry_inherit(Registry *registry, const char *type);
/* Unknown types are ignored. */
void registry_remove(Registry *registry, const char *const *types, int count);

bool registry_has_creator(Registry *registry, const char *type);
/* Which of the libraries given to registry_add_plugins has the type, or -1. */
int registry_plugin_of(Registry *registry, const char *type);
/* Appends the types, sorted. */
void registry_list(Registry *registry, Arena *arena, Strings *types);

/* The instance if there is one; this never makes it. */
const Instance *registry_find(Registry *registry, const char *type);
/* Makes the instance if need be. */
MUST_CHECK Status registry_get(Registry *registry, const char *type, const Instance **out);
/* Gives each type a new instance that has loaded its state. */
MUST_CHECK Status registry_restore(Registry *registry, OperatorStates states);

ArgsRefresh operator_refresh(const ingot_operator *op);
int operator_kernel_count(const ingot_operator *op);
int operator_port_count(const ingot_operator_port *ports);
