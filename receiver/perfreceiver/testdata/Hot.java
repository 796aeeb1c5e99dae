import java.lang.management.ManagementFactory;

/** Warms up, prints "waiting", reads a byte, and spends 3 s of CPU in hot. Its callers are recursive, so that none is wholly inlined. */
public class Hot {
    static int hot(int depth, int n) {
        if (depth > 0) return hot(depth - 1, n) + 1;
        int sum = 0;
        for (int i = 0; i < n; i++) sum = sum * 31 + i;
        return sum;
    }

    static int middle(int depth, int n) {
        return depth > 0 ? middle(depth - 1, n) + 1 : hot(40, n) + 1;
    }

    static int outer(int depth, int n) {
        return depth > 0 ? outer(depth - 1, n) + 1 : middle(40, n) + 1;
    }

    static int sink;

    static void run(long nanoseconds, int n) {
        var threads = ManagementFactory.getThreadMXBean();
        for (long end = threads.getCurrentThreadCpuTime() + nanoseconds; threads.getCurrentThreadCpuTime() < end; ) sink += outer(40, n);
    }

    public static void main(String[] arguments) throws Exception {
        run(500_000_000L, 1000);
        run(500_000_000L, 2_000_000);
        System.out.println("waiting");
        System.in.read();
        run(3_000_000_000L, 2_000_000);
    }
}
