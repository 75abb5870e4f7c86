/* Under which keys the cache holds what a compilation makes. */
#pragma once

#include "compiler/compilation.h"

/* What is made depends on the work, and on which C compilers do it. */
typedef struct {
    Digest work;  /* all but the compilers */
    Digest entry; /* the key to get and put by */
} BuildKey;

/* On a machine that lacks a target's compiler, this leads to what was last made elsewhere. */
BuildKey build_key(const Compilation *compilation, Digest work, Targets targets);
/* Call it once the entry is stored, so that such a machine can find it. */
void publish_key(const Compilation *compilation, BuildKey key);

/* Of the whole compiled model. */
BuildKey model_key(const Compilation *compilation);

/* Waits while another process makes this entry, and then keeps others waiting until `scope` is
 * released. Look for the entry again afterwards. */
void claim_entry(const Compilation *compilation, Arena *scope, BuildKey key);
