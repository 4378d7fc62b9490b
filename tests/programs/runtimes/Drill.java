import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Drill ROLE...: a service for the drills, whose input and output are as drill.c describes them.
 * Each role has threads that serve short requests, and logs as if it were a process of that name.
 */
public class Drill {
    static final int WORKERS = 3, CONNECTIONS = 2, LIVE_OBJECTS = 6_000_000;
    static final long NS_PER_MS = 1_000_000, LATE_NS = 4 * NS_PER_MS, APART_NS = 30 * NS_PER_MS;
    static final long EPOCH_NS = System.currentTimeMillis() * NS_PER_MS - System.nanoTime();

    static final Object rates = new Object();
    static final Lock index = new ReentrantLock();
    static final BlockingQueue<Object> pool = new ArrayBlockingQueue<>(CONNECTIONS);
    static Object[] live;
    static volatile long sink;

    interface Job {
        void run() throws Exception;
    }

    static long now() {
        return EPOCH_NS + System.nanoTime();
    }

    static long queuedNs() throws IOException {
        return Long.parseLong(Files.readAllLines(Paths.get("/proc/thread-self/schedstat")).get(0).split(" ")[1]);
    }

    static void log(String event, String role, long start, long end, long queued) throws IOException {
        Path self = Files.readSymbolicLink(Paths.get("/proc/thread-self"));
        String name = Thread.currentThread().getName();
        String line = event + " " + self.getName(0) + " " + self.getFileName() + " " + role + " " + name;
        System.out.print(line + " " + start + " " + (end - start) + " " + queued + "\n");
    }

    static void start(String name, Job job) {
        Runnable run = () -> {
            try {
                job.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        };
        new Thread(run, name).start();
    }

    // Requests

    static void convert() {
        synchronized (rates) {
            sink++;
        }
    }

    static void search() {
        index.lock();
        try {
            sink++;
        } finally {
            index.unlock();
        }
    }

    static void query() throws InterruptedException {
        Object connection = pool.take();
        sink++;
        pool.put(connection);
    }

    /** Late requests that are close together are one stall, as in drill.c. */
    static void serve(String role, Job request) throws Exception {
        log("ready", role, now(), now(), 0);
        for (long start = 0, end = 0, last = now(); ; last = now()) {
            long pause = ThreadLocalRandom.current().nextInt(4, 12), due = last + pause * NS_PER_MS;
            Thread.sleep(pause);
            request.run();
            if (now() - due >= LATE_NS) {
                start = start == 0 ? due : start;
                end = now();
            } else if (start != 0 && now() - end > APART_NS) {
                if (end - start >= APART_NS) log("stall", role, start, end, 0);
                start = 0;
            }
        }
    }

    // Faults. The judge knows each by its method's name.

    static void refreshRates(long ms) throws InterruptedException {
        synchronized (rates) {
            Thread.sleep(ms);
        }
    }

    static void rebuildIndex(long ms) {
        index.lock();
        try {
            for (long end = now() + ms * NS_PER_MS; now() < end; ) for (int i = 0; i < 20000; i++) sink = i;
        } finally {
            index.unlock();
        }
    }

    static void exportReport(long ms) throws InterruptedException {
        List<Object> taken = new ArrayList<>();
        while (taken.size() < CONNECTIONS) taken.add(pool.take());
        Thread.sleep(ms);
        pool.addAll(taken);
    }

    /** Under the parallel collector, the compiled form of this loop has no safepoint. */
    static long checksum(int rounds) {
        long state = sink;
        for (int i = 0; i < rounds; i++) state = state * 6364136223846793005L + (state >>> 17) + i;
        return state;
    }

    /** All other threads are held while this one keeps a thread dump from starting. */
    static void delayDump(long ms) {
        for (int i = 0; i < 30_000; i++) sink = checksum(1000);
        start("dumper", () -> {
            Thread.sleep(50);
            Thread.getAllStackTraces();
        });
        sink = checksum((int) ms * 1_000_000);
    }

    static void debit(Object first, Object second, CyclicBarrier both) throws Exception {
        synchronized (first) {
            both.await();
            synchronized (second) {
                sink++;
            }
        }
    }

    static void settle(Lock first, Lock second, CyclicBarrier both) throws Exception {
        first.lock();
        both.await();
        second.lock();
    }

    static void cause(String fault, long ms) throws Exception {
        CyclicBarrier both = new CyclicBarrier(2);
        Lock one = new ReentrantLock(), other = new ReentrantLock();
        switch (fault) {
            case "Drill.refreshRates":
                refreshRates(ms);
                break;
            case "Drill.rebuildIndex":
                rebuildIndex(ms);
                break;
            case "Drill.exportReport":
                exportReport(ms);
                break;
            case "Drill.delayDump":
                delayDump(ms);
                break;
            case "Drill.debit":
                start("debit", () -> debit(one, other, both));
                start("credit", () -> debit(other, one, both));
                break;
            case "Drill.settle":
                start("buyer", () -> settle(one, other, both));
                start("seller", () -> settle(other, one, both));
                break;
            default: // It lasts as long as the heap takes.
                System.gc();
        }
    }

    public static void main(String[] roles) throws Exception {
        while (pool.size() < CONNECTIONS) pool.add(new Object());
        ExecutorService idle = Executors.newFixedThreadPool(2, job -> new Thread(job, "idle"));
        for (int i = 0; i < 2; i++) idle.submit(() -> sink++);
        for (String role : roles) {
            if (role.equals("catalog")) {
                live = new Object[LIVE_OBJECTS];
                for (int i = 0; i < live.length; i++) live[i] = new Object[] {live[(int) (i * Math.random())]};
            }
            Job request = role.equals("rates") ? Drill::convert : role.equals("index") ? Drill::search : role.equals("pool") ? Drill::query : () -> sink++;
            for (int i = 0; i < WORKERS; i++) start(role + "-" + i, () -> serve(role, request));
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] order = line.split(" ");
            long queued = queuedNs(), start = now();
            cause(order[0], Long.parseLong(order[1]));
            log("fault", "-", start, now(), queuedNs() - queued);
        }
        System.exit(0);
    }
}
