/* Timing a plan and its launches. A trial runs the real thing on the bound tensors, then puts back what
 * was there before. */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/integer.h"
#include "runtime/plan.h"

enum { BATCHES = 7, MOST_SAMPLES = 100000, LONGEST_CHAIN = 32 };

static const double PROFILE_SECONDS = 0.002; /* for each launch */

typedef struct keepsake {
    bool unbound;
    wf_tensor *contents;
} keepsake;

typedef struct trial {
    wf_plan *plan;
    wf_executable *executable; /* what is timed; NULL on the reference device */
    keepsake *keepsakes;       /* by slot */
} trial;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static wf_status keep(trial *self, int32_t index) {
    const wf_slot *slot = &self->plan->slots.items[index];
    const wf_form *form = &slot->form;
    if (!slot->tensor) {
        self->keepsakes[index].unbound = true;
        return wf_plan_tensor_at(self->plan, index) ? WF_OK : wf_last_status();
    }
    if (slot->role == WF_ROLE_INPUT) return WF_OK;
    wf_tensor *copy =
        wf_tensor_empty(self->plan->queue, form->dtype, form->shape.rank, form->shape.dims, NULL, 0);
    wf_status status = copy ? wf_tensor_copy(copy, slot->tensor) : wf_last_status();
    if (status) return wf_tensor_free(copy), status;
    self->keepsakes[index].contents = copy;
    return WF_OK;
}

/* A trial's runs report no faults, so the plan's word is out of the queue's sight meanwhile. */
static wf_status begin(trial *self, wf_plan *plan) {
    *self = (trial){.plan = plan, .keepsakes = calloc((size_t)plan->slots.count + 1, sizeof(keepsake))};
    if (!self->keepsakes) return wf_fail_out_of_memory();
    wf_status status = wf_queue_check_uncaptured(plan->queue, "time a plan");
    for (int32_t i = 0; i < plan->slots.count && !status; i++) status = keep(self, i);
    if (!status) status = wf_plan_check_bindings(plan);
    if (!status) status = wf_queue_finish(plan->queue);
    if (status || !plan->variant) return status;
    self->executable = &plan->variant->executable;
    wf_variant_enter(plan->variant);
    if (plan->variant->fault) wf_queue_unwatch(plan->queue, &plan->variant->watch);
    return WF_OK;
}

/* Follows any begin, and gives the first failure of the whole trial. */
static wf_status end(trial *self, wf_status status) {
    wf_plan *plan = self->plan;
    if (self->executable) wf_variant_leave(plan->variant);
    for (int32_t i = 0; self->keepsakes && i < plan->slots.count; i++) {
        const keepsake *kept = &self->keepsakes[i];
        wf_status restored =
            kept->contents ? wf_tensor_copy(plan->slots.items[i].tensor, kept->contents) : WF_OK;
        if (!status) status = restored;
        wf_tensor_free(kept->contents);
        if (kept->unbound) wf_plan_unbind_at(plan, i);
    }
    free(self->keepsakes);
    wf_status finished = wf_queue_finish(plan->queue);
    if (self->executable && plan->variant->fault) {
        *plan->variant->watch.word = 0;
        wf_queue_watch(plan->queue, &plan->variant->watch);
    }
    return status ? status : finished;
}

/* Queues so many runs and waits. */
static wf_status time_runs(const trial *self, int64_t count, double *seconds) {
    wf_status status = WF_OK;
    const char *fault;
    double start = now();
    for (int64_t i = 0; i < count && !status; i++)
        status = self->executable ? wf_executable_run(self->executable, self->plan->queue->stream)
                                  : wf_plan_interpret(self->plan, &fault);
    if (!status) status = wf_queue_finish(self->plan->queue);
    *seconds = now() - start;
    return status;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Of samples in order. */
static double percentile(const double *samples, int32_t count, int32_t percent) {
    return samples[wf_div_up((int64_t)count * percent, 100) - 1];
}

/* The median of several batches. Finding their length also warms everything up. */
static wf_status time_back_to_back(const trial *self, double budget, double *microseconds) {
    double samples[BATCHES], seconds;
    int64_t count = 1;
    wf_status status = time_runs(self, 1, &seconds);
    while (!status && !(status = time_runs(self, count, &seconds)) && seconds < budget / (2 * BATCHES))
        count *= 2;
    for (int i = 0; i < BATCHES && !status; i++) status = time_runs(self, count, &samples[i]);
    if (status) return status;
    qsort(samples, BATCHES, sizeof *samples, ascending);
    *microseconds = 1e6 * percentile(samples, BATCHES, 50) / (double)count;
    return WF_OK;
}

static wf_status time_one_by_one(const trial *self, double budget, double *median, double *p99) {
    double *samples = malloc(MOST_SAMPLES * sizeof *samples);
    if (!samples) return wf_fail_out_of_memory();
    wf_status status = time_runs(self, 1, samples);
    int32_t count = 0;
    for (double deadline = now() + budget; !status && count < MOST_SAMPLES; count++) {
        if (count >= BATCHES && now() > deadline) break;
        status = time_runs(self, 1, &samples[count]);
    }
    if (!status) {
        qsort(samples, (size_t)count, sizeof *samples, ascending);
        if (median) *median = 1e6 * percentile(samples, count, 50);
        if (p99) *p99 = 1e6 * percentile(samples, count, 99);
    }
    free(samples);
    return status;
}

wf_status wf_plan_benchmark(wf_plan *plan, double seconds, double *back_to_back, double *median,
                            double *p99) {
    if (WF_MISSING(plan)) return WF_ERROR_ARGUMENT;
    if (!isfinite(seconds) || seconds < 0)
        return wf_fail(WF_ERROR_ARGUMENT, "cannot time a plan for %g seconds", seconds);
    if (back_to_back && (median || p99)) seconds /= 2;
    trial self;
    wf_status status = begin(&self, plan);
    if (!status && back_to_back) status = time_back_to_back(&self, seconds, back_to_back);
    if (!status && (median || p99)) status = time_one_by_one(&self, seconds, median, p99);
    return end(&self, status);
}

/* Times a chain of copies of one step, each after the last. */
static wf_status time_chain(trial self, const wf_step *step, int32_t length, double budget,
                            double *microseconds) {
    wf_step steps[LONGEST_CHAIN];
    int32_t places[LONGEST_CHAIN];
    for (int32_t i = 0; i < length; i++) {
        places[i] = i;
        steps[i] = (wf_step){.launch = step->launch, .function = step->function, .pointers = step->pointers};
        if (i) steps[i].after = (wf_edges){.items = &places[i - 1], .count = 1};
    }
    wf_executable chain = {.queue = self.executable->queue,
                           .device = self.executable->device,
                           .program = self.executable->program,
                           .options = self.executable->options,
                           .steps = {.items = steps, .count = length}};
    self.executable = &chain;
    wf_status status = wf_executable_prepare(&chain);
    if (!status) status = time_back_to_back(&self, budget, microseconds);
    if (!status) *microseconds /= length;
    wf_executable_discard(&chain);
    return status;
}

/* A long chain spreads the cost of starting a run, which matters only beside a short launch. */
static int32_t chain_length(const wf_program *program, const wf_launch *launch) {
    double nanoseconds = 0;
    WF_EACH (task, launch->tasks) nanoseconds += (double)task->bytes / program->target.bytes_per_ns;
    return launch->library || nanoseconds > 20000 ? 2 : LONGEST_CHAIN;
}

wf_status wf_plan_profile(wf_plan *plan, double *microseconds, int32_t count) {
    if (WF_MISSING(plan) || (count && WF_MISSING(microseconds))) return WF_ERROR_ARGUMENT;
    if (count != wf_plan_kernel_count(plan))
        return wf_fail(WF_ERROR_ARGUMENT, "the plan has %d launches, not %d", wf_plan_kernel_count(plan),
                       count);
    trial self;
    wf_status status = begin(&self, plan);
    if (!status && count != wf_plan_kernel_count(plan))
        status = wf_fail(WF_ERROR_ARGUMENT, "bind every tensor before profiling this plan");
    /* In order, so that each launch finds its operands as a run would leave them. */
    for (int32_t i = 0; !status && self.executable && i < count; i++) {
        const wf_step *step = &self.executable->steps.items[i];
        int32_t length = chain_length(self.executable->program, step->launch);
        status = time_chain(self, step, length, PROFILE_SECONDS, &microseconds[i]);
    }
    return end(&self, status);
}
