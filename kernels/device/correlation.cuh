/* A block's tile of a correlation. Each thread sums RUN neighbouring places for HELD filters, and on
 * each line reads once the span of the image that all its windows lie in.
 *
 * In shared memory the image is [line][run][SPAN_PITCH], and the filters are [line][tap][filter] with
 * LINE_PITCH to a line. */
template <int FILTERS, int HELD, int RUNS, int RUN, int TAPS, int STRIDE, int SPAN_PITCH, int LINE_PITCH>
struct window_tile {
    enum { SPAN = (RUN - 1) * STRIDE + TAPS, ABREAST = FILTERS / HELD };
    typedef aligned<f32, 4> quad;
    f32 sums[HELD][RUN];

    INLINE int run() { return threadIdx.x / ABREAST; }
    /* In fours, so that neighbouring threads read neighbouring banks. */
    INLINE int filter(int i) { return (i / 4 * ABREAST + threadIdx.x % ABREAST) * 4 + i % 4; }

    template <int LINES> __device__ __forceinline__ void slide(const f32 *image, const f32 *filters) {
        enum { UNROLL = HELD * RUN * TAPS <= 200 ? 8 : 4 }; /* to stay in the instruction cache */
        image += run() * SPAN_PITCH;
        filters += filter(0);
#pragma unroll UNROLL
        for (int line = 0; line < LINES; line++) {
            quad span[(SPAN + 3) / 4];
            EACH (i, (SPAN + 3) / 4) span[i] = ((const quad *)(image + line * RUNS * SPAN_PITCH))[i];
            EACH (tap, TAPS)
                EACH (four, HELD / 4) {
                    const quad weights =
                        ((const quad *)(filters + line * LINE_PITCH + tap * FILTERS))[four * ABREAST];
                    EACH (i, 4)
                        EACH (place, RUN) {
                            const int at = place * STRIDE + tap;
                            f32 &sum = sums[four * 4 + i][place];
                            sum = fmaf(weights.at[i], span[at / 4].at[at % 4], sum);
                        }
                }
        }
    }

    /* As [filter][place]. */
    template <int PITCH> __device__ __forceinline__ void post(f32 *results) const {
        EACH (i, HELD)
            EACH (place, RUN) results[filter(i) * PITCH + run() * RUN + place] = sums[i][place];
    }
};
