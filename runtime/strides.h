/* The arithmetic of strided elements: how far they reach, and whether any two of them meet. */
#ifndef WF_RUNTIME_STRIDES_H
#define WF_RUNTIME_STRIDES_H

#include "graph/node.h"

/* A tensor without its address. Strides count elements. */
typedef struct wf_form {
    wf_dtype dtype;
    wf_shape shape;
    int64_t strides[WF_MAX_RANK];
    int64_t bytes;     /* of the elements, packed */
    int64_t low, high; /* the bytes that they span, from element 0; both 0 if there are none */
} wf_form;

/* Checks a caller's description. NULL strides are row-major. */
wf_status wf_form_make(wf_form *form, wf_dtype dtype, int32_t rank, const int64_t *shape,
                       const int64_t *strides);

/* Between elements of a registered type and their words. To words, any other form stays as it is. */
wf_status wf_form_to_words(wf_form *form);
wf_status wf_form_from_words(wf_form *form, wf_dtype dtype);

bool wf_form_same_elements(const wf_form *a, const wf_form *b); /* type and shape */
bool wf_form_same_strides(const wf_form *a, const wf_form *b);  /* given the same shape */
bool wf_form_is_packed(const wf_form *form);

/* These two are sure of a no. Strides that interleave in a contrived way may get a needless yes. */
bool wf_form_overlaps_itself(const wf_form *form);
bool wf_forms_overlap(const wf_form *a, const void *a_data, const wf_form *b, const void *b_data);

/* Text for messages, which lives to the end of the expression. */
typedef struct wf_form_text {
    char chars[384];
} wf_form_text;

/* Such as "f32[2, 3]", followed by the strides unless they are row-major. */
wf_form_text wf_form_describe(const wf_form *form);

#endif
