/* What a person watches: a progress bar and a plot. */
#ifndef REPORT_H
#define REPORT_H

#include <stdint.h>

/* Redraws one line of stderr, if that is a terminal. The line is cleared once `done` is `total`. */
void show_progress(int64_t epoch, int64_t done, int64_t total, double loss);

/* An SVG picture of the loss at each step, and of its running mean. */
void plot_losses(const char *path, const float *losses, int64_t steps, int64_t epoch_steps);

#endif
