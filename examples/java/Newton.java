// Square roots by Newton's method, looping on the device, through java.lang.foreign and with no native glue.
//
// usage: LD_LIBRARY_PATH=FOLDER_OF_LIBWEFT java --enable-native-access=ALL-UNNAMED Newton.java [DEVICE]
// It needs JDK 22 or later.

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BOOLEAN;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;

public class Newton {
    /** A failed call, with weft's status and message. */
    static final class WeftException extends RuntimeException {
        private static final Function LAST_STATUS = new Function("wf_last_status", JAVA_INT);
        private static final Function LAST_ERROR = new Function("wf_last_error", ADDRESS);

        final int status = (int) LAST_STATUS.call();

        // The last error belongs to the thread, so nothing may block between the failure and this.
        WeftException() {
            super(LAST_ERROR.handle().reinterpret(Long.MAX_VALUE).getString(0));
        }
    }

    /** One of weft's functions. A null result layout is void. */
    static final class Function {
        private static final SymbolLookup LIBRARY = SymbolLookup.libraryLookup("libweft.so", Arena.global());
        private final MethodHandle target;

        Function(String name, MemoryLayout result, MemoryLayout... arguments) {
            var type = result == null ? FunctionDescriptor.ofVoid(arguments) : FunctionDescriptor.of(result, arguments);
            target = Linker.nativeLinker().downcallHandle(LIBRARY.find(name).orElseThrow(), type);
        }

        Object call(Object... arguments) {
            try {
                return target.invokeWithArguments(arguments);
            } catch (Throwable problem) {
                throw new IllegalArgumentException(problem);
            }
        }

        /** For a function that fails with NULL. */
        MemorySegment handle(Object... arguments) {
            var result = (MemorySegment) call(arguments);
            if (result.address() == 0) throw new WeftException();
            return result;
        }

        /** For a function that gives a status. */
        void check(Object... arguments) {
            if ((int) call(arguments) != 0) throw new WeftException();
        }
    }

    static Function binary(String name) {
        return new Function(name, ADDRESS, ADDRESS, ADDRESS);
    }

    static final Function
        DEVICE_OPEN = new Function("wf_device_open", ADDRESS, ADDRESS),
        DEVICE_CLOSE = new Function("wf_device_close", null, ADDRESS),
        GRAPH_NEW = new Function("wf_graph_new", ADDRESS),
        GRAPH_FREE = new Function("wf_graph_free", null, ADDRESS),
        DTYPE_FIND = new Function("wf_dtype_find", JAVA_INT, ADDRESS),
        INPUT = new Function("wf_input", ADDRESS, ADDRESS, ADDRESS, JAVA_INT, JAVA_INT, ADDRESS),
        SCALAR = new Function("wf_scalar", ADDRESS, ADDRESS, JAVA_DOUBLE),
        ADD = binary("wf_add"), DIV = binary("wf_div"), LT = binary("wf_lt"), MINIMUM = binary("wf_minimum"),
        ANY = new Function("wf_any", ADDRESS, ADDRESS, JAVA_INT, ADDRESS, JAVA_BOOLEAN),
        ASSIGN = new Function("wf_assign", JAVA_INT, ADDRESS, ADDRESS),
        OUTPUT = new Function("wf_output", JAVA_INT, ADDRESS, ADDRESS, ADDRESS),
        COMPILE = new Function("wf_compile", ADDRESS, ADDRESS, ADDRESS, ADDRESS),
        PLAN_TENSOR = binary("wf_plan_tensor"),
        PLAN_LOOP = new Function("wf_plan_loop", JAVA_INT, ADDRESS, JAVA_LONG, ADDRESS),
        PLAN_FREE = new Function("wf_plan_free", null, ADDRESS),
        TENSOR_WRITE = new Function("wf_tensor_write", JAVA_INT, ADDRESS, ADDRESS, JAVA_LONG),
        TENSOR_READ = new Function("wf_tensor_read", JAVA_INT, ADDRESS, ADDRESS, JAVA_LONG);

    static final Arena MEMORY = Arena.ofAuto();

    static MemorySegment text(String string) {
        return MEMORY.allocateFrom(string);
    }

    static MemorySegment vector(MemorySegment graph, String name, long length) {
        return INPUT.handle(graph, text(name), DTYPE_FIND.call(text("f64")), 1, MEMORY.allocateFrom(JAVA_LONG, length));
    }

    /** One step. From above the root, steps fall until they reach it. */
    static MemorySegment compile(MemorySegment device, int squares, int guesses) {
        var graph = GRAPH_NEW.handle();
        try {
            var square = vector(graph, "square", squares);
            var root = vector(graph, "root", guesses);
            var next = DIV.handle(ADD.handle(root, DIV.handle(square, root)), SCALAR.handle(graph, 2.0));
            ASSIGN.check(root, MINIMUM.handle(root, next));
            OUTPUT.check(graph, text("falling"), ANY.handle(LT.handle(next, root), 0, MemorySegment.NULL, false));
            return COMPILE.handle(graph, device, MemorySegment.NULL);
        } finally {
            GRAPH_FREE.call(graph);
        }
    }

    static double[] roots(MemorySegment device, double[] squares, double[] guesses) {
        var plan = compile(device, squares.length, guesses.length);
        try {
            var given = MEMORY.allocateFrom(JAVA_DOUBLE, squares);
            var roots = MEMORY.allocateFrom(JAVA_DOUBLE, guesses);
            TENSOR_WRITE.check(PLAN_TENSOR.handle(plan, text("square")), given, given.byteSize());
            TENSOR_WRITE.check(PLAN_TENSOR.handle(plan, text("root")), roots, roots.byteSize());
            PLAN_LOOP.check(plan, 100L, text("falling"));
            TENSOR_READ.check(PLAN_TENSOR.handle(plan, text("root")), roots, roots.byteSize());
            return roots.toArray(JAVA_DOUBLE);
        } finally {
            PLAN_FREE.call(plan);
        }
    }

    public static void main(String[] arguments) {
        var device = DEVICE_OPEN.handle(text(arguments.length > 0 ? arguments[0] : "auto"));
        double[] squares = {4, 9, 1e6};
        try {
            System.out.println(Arrays.toString(roots(device, squares, squares)));
            roots(device, squares, new double[] {4, 9});
        } catch (WeftException failure) {
            System.out.println("status " + failure.status + ": " + failure.getMessage());
        } finally {
            DEVICE_CLOSE.call(device);
        }
    }
}
