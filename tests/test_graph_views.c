/* What the views mean, and the form in which they are kept. */
#include "tests/support/building.h"

BUILDING_SUITE(views);

Test(views, slices_follow_python) {
    wf_node *x = COUNTING(WF_I32, 6);
    EXPECT_VALUES(wf_slice(x, 0, -5, 100, 2), 1, 3, 5);
    EXPECT_VALUES(wf_slice(x, -1, 4, INT64_MIN, -3), 4, 1);
    EXPECT_VALUES(wf_slice(x, 0, INT64_MAX, INT64_MIN, INT64_MIN), 5);
    EXPECT_VALUES(wf_select(wf_flip(x, 0), 0, -2), 1);
    EXPECT_VALUES(wf_windows(x, 0, 2, 3, 2), 0, 2, 3, 5);
    EXPECT_TYPE(wf_slice(x, 0, 4, 2, 1), "i32[0]");
    EXPECT_REFUSED(wf_slice(x, 0, 0, 1, 0), "step is 0");
    EXPECT_REFUSED(wf_windows(x, 0, 4, 1, 2), "exceeds the length 6");
}

Test(views, shapes) {
    wf_node *x = COUNTING(WF_I32, 2, 3);
    EXPECT_VALUES(wf_reshape(wf_transpose(x, 0, 1), DIMS(-1)), 0, 3, 1, 4, 2, 5);
    EXPECT_TYPE(wf_broadcast(wf_unsqueeze(x, 1), DIMS(5, 2, 0, 3)), "i32[5, 2, 0, 3]");
    EXPECT_REFUSED(wf_reshape(x, DIMS(4, -1)), "do not make the shape [4, -1]");
    EXPECT_REFUSED(wf_reshape(x, DIMS(0, -1)), "do not make the shape");
    EXPECT_REFUSED(wf_permute(x, AXES(1, -1)), "axis 1 is repeated");
    EXPECT_REFUSED(wf_broadcast(x, DIMS(3)), "does not broadcast");
}

Test(views, pads_and_replacements) {
    wf_node *x = COUNTING(WF_F32, 2, 3), *line = COUNTING(WF_I32, 6);
    EXPECT_VALUES(wf_pad(x, 2, SIZES(1, -1), SIZES(0, 1), REAL(9)), 9, 9, 9, 1, 2, 9, 4, 5, 9);
    EXPECT_VALUES(wf_pad(line, 1, SIZES(-7), SIZES(3), NULL), 0, 0);
    EXPECT_VALUES(wf_pad(INPUT(WF_F32, 0), 1, SIZES(1), SIZES(0), REAL(4)), 4);
    EXPECT_VALUES(wf_replace_slice(line, 1, SIZES(-1), SIZES(0), SIZES(-2), VECTOR(WF_I32, 7, 8, 9)), 0, 9, 2,
                  8, 4, 7);
    EXPECT_VALUES(wf_replace_slice(x, 2, SIZES(0, 1), SIZES(2, 2), NULL, REAL(-1)), 0, -1, 2, 3, -1, 5);
    EXPECT_REFUSED(wf_pad(line, 1, SIZES(-4), SIZES(-4), NULL), "negative length");
    EXPECT_REFUSED(wf_pad(line, 1, SIZES(INT64_MAX), SIZES(1), NULL), "too large");
}

Test(views, joins) {
    wf_node *x = COUNTING(WF_I8, 2), *parts[100];
    EXPECT_VALUES(wf_concat(NODES(x, INPUT(WF_I8, 0), VECTOR(WF_F32, 0.5)), 0), 0, 1, 0.5);
    EXPECT_VALUES(wf_stack(NODES(x, wf_neg(x)), -1), 0, 0, 1, -1);
    EXPECT_REFUSED(wf_concat(NODES(x, COUNTING(WF_I8, 2, 1)), 0), "part 1, of shape [2, 1]");
    for (int i = 0; i < WF_COUNT(parts); i++) parts[i] = wf_add(COUNTING(WF_I32, 2), INTEGER(2 * i));
    expect_values("many parts", wf_concat(WF_COUNT(parts), parts, 0), 0, 200,
                  values_of(COUNTING(WF_I32, 200)));
}

Test(views, chains_compose) {
    wf_node *x = INPUT(WF_F32, 4, 6);
    cr_expect_eq(wf_transpose(wf_transpose(x, 0, 1), 0, 1), x);
    cr_expect_eq(wf_flip(wf_flip(x, 1), 1), x);
    cr_expect_eq(wf_reshape(wf_unsqueeze(wf_reshape(x, DIMS(24)), 0), DIMS(4, 6)), x);
    cr_expect_eq(wf_select(wf_broadcast(x, DIMS(3, 4, 6)), 0, 2), x);
    cr_expect_eq(wf_slice(wf_slice(x, 1, 1, 6, 1), 1, 1, 5, 2), wf_slice(x, 1, 2, 6, 2));
    cr_expect_eq(wf_select(wf_transpose(x, 0, 1), 0, 3)->operands[0], x);
}
