#include "runtime/strides.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "graph/stored.h"

/* Far beyond any memory, and small enough that sums of a few offsets cannot overflow. */
static const int64_t MOST_BYTES = INT64_C(1) << 59;

static bool multiply(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product) && *product <= MOST_BYTES && *product >= -MOST_BYTES;
}

wf_status wf_form_make(wf_form *form, wf_dtype dtype, int32_t rank, const int64_t *shape,
                       const int64_t *strides) {
    int64_t size = wf_dtype_size(dtype), count = 1;
    if (!size) return WF_ERROR_ARGUMENT;
    if (rank < 0 || rank > WF_MAX_RANK)
        return wf_fail(WF_ERROR_ARGUMENT, "a tensor's rank is from 0 to %d, not %d", WF_MAX_RANK, rank);
    if (rank && !shape) return wf_fail(WF_ERROR_ARGUMENT, "a tensor of rank %d needs a shape", rank);

    *form = (wf_form){.dtype = dtype, .shape.rank = rank, .high = size};
    bool fits = true, empty = false;
    for (int axis = rank - 1; axis >= 0 && fits; axis--) {
        int64_t length = form->shape.dims[axis] = shape[axis], step, reach;
        if (length < 0)
            return wf_fail(WF_ERROR_ARGUMENT, "axis %d of a tensor has the length %" PRId64, axis, length);
        form->strides[axis] = strides ? strides[axis] : count;
        empty |= !length;
        if (length <= 1) continue;
        fits = multiply(count, length, &count) && multiply(form->strides[axis], size, &step) &&
               multiply(step, length - 1, &reach);
        if (fits) *(reach < 0 ? &form->low : &form->high) += reach;
    }
    if (!fits || !multiply(count, size, &form->bytes) || form->high - form->low > MOST_BYTES)
        return wf_fail(WF_ERROR_ARGUMENT, "a tensor may span at most 2^59 bytes");
    if (empty) form->bytes = form->low = form->high = 0;
    return WF_OK;
}

wf_status wf_form_to_words(wf_form *form) {
    const wf_stored_type *type = wf_stored_type_of(form->dtype);
    if (!type) return WF_OK;
    int32_t rank = form->shape.rank;
    int64_t dims[WF_MAX_RANK + 1], strides[WF_MAX_RANK + 1];
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = form->shape.dims[axis];
        strides[axis] = dims[axis] > 1 ? form->strides[axis] * type->words : 0;
    }
    dims[rank] = type->words;
    strides[rank] = 1;
    return wf_form_make(form, type->word, rank + (type->words > 1), dims, strides);
}

wf_status wf_form_from_words(wf_form *form, wf_dtype dtype) {
    const wf_stored_type *type = wf_stored_type_of(dtype);
    wf_form words = *form, check;
    int64_t strides[WF_MAX_RANK];
    for (int axis = 0; axis < WF_MAX_RANK; axis++) strides[axis] = words.strides[axis] / type->words;
    wf_status status =
        wf_form_make(form, dtype, words.shape.rank - (type->words > 1), words.shape.dims, strides);
    check = *form;
    if (!status) status = wf_form_to_words(&check);
    if (status || (wf_form_same_elements(&check, &words) && wf_form_same_strides(&check, &words)))
        return status;
    return wf_fail(WF_ERROR_ARGUMENT, "%s is not the words of %s", wf_form_describe(&words).chars,
                   type->name);
}

bool wf_form_same_elements(const wf_form *a, const wf_form *b) {
    if (a->dtype != b->dtype || a->shape.rank != b->shape.rank) return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.dims[axis] != b->shape.dims[axis]) return false;
    return true;
}

bool wf_form_same_strides(const wf_form *a, const wf_form *b) {
    for (int axis = 0; axis < a->shape.rank && a->bytes; axis++)
        if (a->shape.dims[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return true;
}

bool wf_form_is_packed(const wf_form *form) {
    int64_t count = 1;
    for (int axis = form->shape.rank - 1; axis >= 0 && form->bytes; axis--) {
        if (form->shape.dims[axis] > 1 && form->strides[axis] != count) return false;
        count *= form->shape.dims[axis];
    }
    return true;
}

/* The bytes between neighbours along an axis; 0 if it has only one element. */
static int64_t pitch(const wf_form *form, int axis) {
    return form->shape.dims[axis] > 1 ? llabs(form->strides[axis]) * wf_dtype_size(form->dtype) : 0;
}

/* No elements meet if each axis steps over everything that the finer axes span. */
bool wf_form_overlaps_itself(const wf_form *form) {
    for (int axis = 0; axis < form->shape.rank && form->bytes; axis++) {
        if (form->shape.dims[axis] == 1) continue;
        int64_t finer = wf_dtype_size(form->dtype);
        for (int other = 0; other < form->shape.rank; other++)
            if (other != axis && pitch(form, other) <= pitch(form, axis))
                finer += pitch(form, other) * (form->shape.dims[other] - 1);
        if (pitch(form, axis) < finer) return true;
    }
    return false;
}

/* Modulo the period, the elements lie within so many bytes from the lowest. */
static int64_t width_in_period(const wf_form *form, int64_t period) {
    int64_t width = wf_dtype_size(form->dtype);
    for (int axis = 0; axis < form->shape.rank; axis++)
        width += pitch(form, axis) % period * (form->shape.dims[axis] - 1);
    return width;
}

/* Whether the two take turns with some pitch of the first as the period, like the columns of a matrix.
 * `distance` is from the first's lowest byte to the second's. */
static bool interleaved(const wf_form *a, const wf_form *b, int64_t distance) {
    for (int axis = 0; axis < a->shape.rank; axis++) {
        int64_t period = pitch(a, axis);
        if (!period) continue;
        int64_t phase = (distance % period + period) % period;
        if (width_in_period(a, period) <= phase && phase + width_in_period(b, period) <= period) return true;
    }
    return false;
}

bool wf_forms_overlap(const wf_form *a, const void *a_data, const wf_form *b, const void *b_data) {
    if (!a->bytes || !b->bytes) return false;
    int64_t distance = (int64_t)((uintptr_t)b_data - (uintptr_t)a_data + (uintptr_t)(b->low - a->low));
    if (distance >= a->high - a->low || distance <= b->low - b->high) return false;
    return !interleaved(a, b, distance) && !interleaved(b, a, -distance);
}

static char *print_list(char *at, const char *prefix, const int64_t *numbers, int count) {
    at += sprintf(at, "%s[", prefix);
    for (int i = 0; i < count; i++) at += sprintf(at, "%s%" PRId64, i ? ", " : "", numbers[i]);
    return at + sprintf(at, "]");
}

wf_form_text wf_form_describe(const wf_form *form) {
    wf_form_text text;
    char *end = print_list(text.chars, wf_dtype_name(form->dtype), form->shape.dims, form->shape.rank);
    if (!wf_form_is_packed(form)) print_list(end, " with strides ", form->strides, form->shape.rank);
    return text;
}
