/* Batches of products that are too small for tiles of their own, on a CPU. */
#ifndef WF_KERNELS_CPU_SMALL_PRODUCTS_H
#define WF_KERNELS_CPU_SMALL_PRODUCTS_H

#include "kernels/schedule.h"

bool wf_has_small_products(const wf_part *part);

wf_schedule wf_schedule_small_products;

#endif
