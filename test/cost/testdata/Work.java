/** Adds numbers twenty calls deep, and writes a byte for each unit of work. */
public class Work {
    static volatile long sink;

    static long work() {
        long total = 0;
        for (long i = 0; i < 2000000; i++) total = total * 31 + i;
        return total;
    }

    static long descend(int depth) { return depth > 0 ? descend(depth - 1) + 1 : work(); }

    public static void main(String[] arguments) {
        while (!System.out.checkError()) {
            sink = descend(11);
            System.out.print('.');
        }
    }
}
