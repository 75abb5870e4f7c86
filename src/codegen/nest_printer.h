/* The state of printing one nest. Axis a has the loop variable i<a>, and the expression at
 * position p the name e<p>. Within a vectorised loop, `n` is the number of lanes in use. In one
 * that takes a group of vectors at a time, each statement loops over them with `u`. */
#pragma once

#include "codegen/nest_code.h"

typedef struct {
    Kernel *k;
    Arena *arena;
    const Nest *nest;
    NestSite site;
    int vector_axis, tile_axis;
    const bool *varying; /* by position: whether it differs between lanes */
    const int *depths;   /* by position: the loops that it depends on; it stands outside the rest */
    bool grouped;
} NestPrinter;

/* expr_code.c */
void print_expr(const NestPrinter *p, const Expr *expr);
/* Whether it is computed for all lanes at once. */
bool has_vector_form(const NestPrinter *p, const Expr *expr);
/* Loads the tile that starts at the tile axis's variable, and spans `m` of its positions. */
void print_tile_load(const NestPrinter *p, const Expr *load);
/* An expression's value as a scalar; if it varies, in lane `l`. */
const char *scalar_of(const NestPrinter *p, const Expr *expr);
const char *vector_of(const NestPrinter *p, const Expr *expr);
void print_scalar_store(const NestPrinter *p, const Store *store, const char *value);
void print_vector_store(const NestPrinter *p, const Store *store, const char *value);
/* Stores the value of a store that does not reduce. */
void print_store(const NestPrinter *p, const Store *store);

/* reduction_code.c */
bool accumulates(const NestPrinter *p, const Store *store);
/* Before, within and after the reduced loops. */
void start_reductions(const NestPrinter *p);
void continue_reductions(const NestPrinter *p);
void finish_reductions(const NestPrinter *p);
