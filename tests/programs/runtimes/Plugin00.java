import java.lang.management.ManagementFactory;
import java.util.function.LongConsumer;

/** Runs for so many nanoseconds of its thread's CPU time. Service.java loads it under other names. */
public class Plugin00 implements LongConsumer {
    static volatile long sink;

    public Plugin00() {}

    static void work() {
        for (int i = 0; i < 20; i++) sink = Service.light(sink, 1000) + System.nanoTime();
    }

    @Override
    public void accept(long ns) {
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < ns) work();
    }
}
