import java.lang.management.ManagementFactory;

/** Prints a line once it is compiled. For each line on stdin, runs that many seconds of CPU time. */
public class Service {
    static volatile long sink;

    static long heavy(long state, int rounds) {
        for (int i = 0; i < 3 * rounds; i++) state = state * 6364136223846793005L + (state >>> 17) + i;
        return state;
    }

    static long light(long state, int rounds) {
        for (int i = 0; i < rounds; i++) state = state * 6364136223846793005L + (state >>> 17) + i;
        return state;
    }

    static void serve(double seconds) {
        var clock = ManagementFactory.getThreadMXBean();
        long end = clock.getCurrentThreadCpuTime() + (long) (seconds * 1e9);
        while (clock.getCurrentThreadCpuTime() < end) {
            // Turns of one length could stay in step with the sampling timer.
            int rounds = (int) (Math.random() * 200_000);
            sink = light(heavy(sink, rounds), rounds);
        }
        System.out.println("done");
    }

    public static void main(String[] arguments) throws Exception {
        var input = new java.io.BufferedReader(new java.io.InputStreamReader(System.in));
        serve(0.5);
        for (String line; (line = input.readLine()) != null; ) serve(Double.parseDouble(line));
    }
}
