/* The nodes of a loop: a conditional WHILE node, and in its body a judge, which is a kernel of one thread
 * that counts the run and says whether there is another. Call these with the device's context current. */
#ifndef WF_RUNTIME_CUDA_LOOP_H
#define WF_RUNTIME_CUDA_LOOP_H

#include "runtime/cuda/driver.h"

typedef struct wf_loop_nodes {
    wf_loop loop;
    CUgraphConditionalHandle handle;
    CUfunction function; /* the judge's */
    CUgraphNode whole, judge;
    CUgraph body; /* owned by `whole` */
} wf_loop_nodes;

/* Adds a loop whose body holds only the judge. */
wf_status wf_loop_add(wf_device *device, CUgraph graph, const wf_loop *loop, wf_loop_nodes *nodes);

/* Gives an instance's loop another cap or flag. */
CUresult wf_loop_patch(CUgraphExec instance, const wf_loop *loop, wf_loop_nodes *nodes);

/* Ends the device's use of loops. This one needs no context. */
void wf_loop_close(wf_device *device);

#endif
