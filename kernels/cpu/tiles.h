/* Tiles: what products and attention share on a CPU. A tile is a small matrix, either on the stack or in
 * place in an operand that is a plain buffer. kernels/device/cpu_tiles.h has the code that works on them.
 *
 * A tile spans two of an operand's variables. The schedule substitutes its other variables beforehand. */
#ifndef WF_KERNELS_CPU_TILES_H
#define WF_KERNELS_CPU_TILES_H

#include "kernels/cpu/strips.h"

/* The stretch of a variable that a tile covers. */
typedef struct wf_span {
    wf_index variable, start;
    int64_t size;      /* the most that it covers */
    const char *count; /* how much it does, as code; at least 1 */
    bool ends_early;   /* a limit known only at run time may cut it anywhere */
} wf_span;

typedef struct wf_tile {
    const char *at; /* a pointer to the first element */
    wf_dtype dtype;
    wf_span rows, columns;
    int64_t row_stride, column_stride;
    bool ragged; /* its rows have no padding */
    bool paired; /* each element is two bf16: see kernels/device/cpu_pairs.h */
} wf_tile;

/* The type in which the part's anchor adds, and so of its tiles. Integers wrap in an unsigned type. */
wf_dtype wf_sum_dtype(const wf_part *part);

/* How many sums fill a cache line. */
int64_t wf_line_length(const wf_part *part);

/* A size near `wanted`, and no larger, that does not cut across the runs of the variable's accesses. */
int64_t wf_fit_to_runs(const wf_part *part, wf_index variable, int64_t wanted);

/* Stretch number `number`, of those of `size` that cover the variable. */
wf_span wf_span_at(wf_routine *routine, wf_index variable, wf_index number, int64_t size);
/* The same stretch of another variable. */
wf_span wf_span_of(wf_span span, wf_index variable);

/* Whether the accesses that depend on both variables are better walked along `rows`. */
bool wf_runs_along_rows(const wf_part *part, wf_index rows, wf_index columns);

/* Whether the value is an element of a buffer with a fixed stride along each variable, one of them 1. */
bool wf_is_plain(const wf_part *part, wf_value value, wf_index rows, wf_index columns);

/* Declares a tile of sums, with room for any product's blocks. */
wf_tile wf_new_tile(wf_routine *routine, const char *stem, wf_span rows, wf_span columns);
wf_tile wf_transposed(wf_tile tile);

/* What a tile is fetched for. */
typedef enum wf_tile_use {
    WF_TILE_ELEMENTS, /* sums, in any layout */
    WF_TILE_VECTORS,  /* sums, in contiguous padded rows */
    WF_TILE_STREAM,   /* the same, but read so seldom that half types are best left as they are */
    WF_TILE_RAGGED,   /* a stream that need not be padded, where a product allows that */
    WF_TILE_PANEL,    /* vectors that are read so often that they are worth a compact copy */
    WF_TILE_BRIEF,    /* a panel that is read too seldom to repay widening it, if it is compact as it is */
} wf_tile_use;

/* Prints what brings the value's elements into a tile. That takes at most two tiles of stack. */
wf_tile wf_fetch_tile(wf_routine *routine, wf_value value, wf_span rows, wf_span columns, wf_tile_use use);

/* The same for a factor of bf16, in pairs along the variable `depth`. That sets the code's flag `tiny` if the
 * pairs are not to be multiplied. */
wf_tile wf_fetch_pairs(wf_routine *routine, wf_value value, wf_span rows, wf_span columns, wf_tile_use use,
                       wf_index depth);

/* Prints what brings them into a given tile of sums with contiguous rows, as far as a whole register in each.
 * The last row may be overrun by a line. */
void wf_fill_tile(wf_routine *routine, wf_value value, wf_tile tile);

/* How many of so many rows a block of outer products takes. */
int wf_outer_height(int64_t rows);

/* These print c = a times b, or c += that where the code `adds` is true.
 * Outer products take b as [depth, columns], in vectors; dots take it as [columns, depth], and both so. */
void wf_print_outer_products(wf_routine *routine, wf_tile c, wf_tile a, wf_tile b, const char *adds);
void wf_print_dot_products(wf_routine *routine, wf_tile c, wf_tile a, wf_tile b, const char *adds);

/* Outer products that skip the zeros of `a`, and so what those meet in b. */
void wf_print_sparse_products(wf_routine *routine, wf_tile c, wf_tile a, wf_tile b, const char *adds);

/* Prints the epilogue, for a tile that spans the result's variables. */
void wf_print_tile_stores(wf_routine *routine, wf_tile sums);

#endif
