/* The CUDA back end's executables: a CUDA Graph of the steps or, with replay off, the steps one by one. */
#ifndef WF_RUNTIME_CUDA_REPLAY_H
#define WF_RUNTIME_CUDA_REPLAY_H

#include "runtime/backend.h"

wf_status wf_replay_prepare(wf_executable *executable);
wf_status wf_replay_run(wf_executable *executable, void *stream);
wf_status wf_replay_loop(wf_executable *executable, void *stream, const wf_loop *loop);
wf_status wf_replay_capture(wf_executable *executable, void *stream, const wf_loop *loop);
void wf_replay_discard(wf_executable *executable);

#endif
