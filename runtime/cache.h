/* The kernel cache on disk, which any number of processes may share. */
#ifndef WF_RUNTIME_CACHE_H
#define WF_RUNTIME_CACHE_H

#include "base/hash.h"
#include "runtime/compiler.h"

enum { WF_CACHE_FOLDERS = 64, WF_CACHE_FOLDER_BYTES = 8 << 20 };

/* Stands for the binary that the compiler makes of the source. */
wf_digest wf_cache_key(const wf_compiler *compiler, const char *source);

/* That binary: from the disk if it is there, else compiled and stored. Trouble with the disk is a miss. */
wf_status wf_cache_compile(const wf_compiler *compiler, const char *source, wf_binary *binary);

#endif
