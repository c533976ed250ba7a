/* A user's first program. It is valid as C99 and as C++. */
#include <stdio.h>

#include <weft/weft.h>

int main(void) {
    wf_graph *graph = wf_graph_new();
    wf_device *device = wf_device_open("cpu");
    wf_tensor *result = wf_eval(wf_square(wf_arange(graph, WF_I32, 1, 4, 1)), device);
    int32_t squares[3];
    if (!result || wf_tensor_read(result, squares, sizeof squares) != WF_OK) {
        fprintf(stderr, "%s\n", wf_last_error());
        return 1;
    }
    printf("weft %s gives %d %d %d\n", wf_version(), squares[0], squares[1], squares[2]);
    wf_tensor_free(result);
    wf_device_close(device);
    wf_graph_free(graph);
    return squares[0] == 1 && squares[1] == 4 && squares[2] == 9 ? 0 : 1;
}
