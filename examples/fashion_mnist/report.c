#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "../example.h"

void show_progress(int64_t epoch, int64_t done, int64_t total, double loss) {
    static const char full[] = "##############################";
    if (!isatty(STDERR_FILENO)) return;
    fputs("\r\033[K", stderr);
    int width = sizeof full - 1;
    if (done < total)
        fprintf(stderr, "epoch %2" PRId64 "  [%-*.*s] %" PRId64 "/%" PRId64 "  loss %.4f", epoch, width,
                (int)(width * done / total), full, done, total, loss);
}

/* The plotting area, in pixels. */
enum { LEFT = 60, TOP = 20, WIDTH = 720, HEIGHT = 360 };

static double height_of(double loss, double highest) { return TOP + HEIGHT * (1 - loss / highest); }

static void draw_axes(FILE *svg, double highest, int64_t epochs) {
    for (int tick = 0; tick <= 5; tick++) {
        double loss = highest * tick / 5, y = height_of(loss, highest);
        fprintf(svg, "<path d='M%d %.1fh%d' stroke='#ddd'/>\n", LEFT, y, WIDTH);
        fprintf(svg, "<text x='%d' y='%.1f'>%.2f</text>\n", LEFT - 20, y + 4, loss);
    }
    for (int64_t epoch = 0; epoch <= epochs; epoch += 1 + epochs / 20)
        fprintf(svg, "<text x='%" PRId64 "' y='%d'>%" PRId64 "</text>\n", LEFT + WIDTH * epoch / epochs,
                TOP + HEIGHT + 18, epoch);
    fprintf(svg, "<text x='%d' y='%d'>epoch</text>\n", LEFT + WIDTH / 2, TOP + HEIGHT + 38);
    fprintf(svg, "<text transform='translate(16 %d) rotate(-90)'>training loss</text>\n", TOP + HEIGHT / 2);
}

/* Each point is the mean of the latest `window` losses. */
static void draw_curve(FILE *svg, const float *losses, int64_t steps, double highest, int64_t window,
                       const char *colour) {
    fprintf(svg, "<polyline fill='none' stroke='%s' points='", colour);
    double sum = 0;
    for (int64_t step = 0; step < steps; step++) {
        sum += losses[step] - (step < window ? 0 : losses[step - window]);
        double mean = sum / (double)(step < window ? step + 1 : window);
        fprintf(svg, "%.1f,%.1f ", LEFT + WIDTH * (double)(step + 1) / (double)steps,
                height_of(mean, highest));
    }
    fputs("'/>\n", svg);
}

void plot_losses(const char *path, const float *losses, int64_t steps, int64_t epoch_steps) {
    /* The first steps are far above the rest, and would flatten it. */
    double highest = 0.25;
    for (int64_t step = steps / 50; step < steps; step++) highest = fmax(highest, ceil(4 * losses[step]) / 4);

    FILE *svg = fopen(path, "w");
    if (!svg) stop("cannot write %s: %m", path);
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
            "font-size='13' text-anchor='middle'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
            LEFT + WIDTH + 20, TOP + HEIGHT + 50);
    draw_axes(svg, highest, (steps + epoch_steps - 1) / epoch_steps);
    draw_curve(svg, losses, steps, highest, 1, "#b8d0ea");
    draw_curve(svg, losses, steps, highest, 1 + epoch_steps / 8, "#14508c");
    fputs("</svg>\n", svg);
    if (ferror(svg) | fclose(svg)) stop("cannot write %s: %m", path);
}
