import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.LongConsumer;
import java.util.function.LongUnaryOperator;
import java.util.zip.CRC32;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * Service BRIDGE_LIBRARY. Prints a line when it is ready. Each line on stdin is a job and its seconds of CPU time, and is
 * answered, when that is done, with the nanoseconds that heavy() and light() took.
 */
public class Service {
    static final ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    static final String classes = System.getProperty("java.class.path");
    static final Object monitor = new Object();
    static final ReentrantReadWriteLock table = new ReentrantReadWriteLock();
    static final BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    static volatile long sink;
    static volatile boolean isWarm;
    static long heavyNs, lightNs;

    interface Job {
        void run() throws Exception;
    }

    static long heavy(long state, int rounds) {
        for (int i = 0; i < 3 * rounds; i++) state = state * 6364136223846793005L + (state >>> 17) + i; // heavy line
        return state;
    }

    public static long light(long state, int rounds) {
        for (int i = 0; i < rounds; i++) state = state * 6364136223846793005L + (state >>> 17) + i;
        return state;
    }

    /** Calls light(). */
    static native long bridge(long state, int rounds);

    /** Turns of one length could stay in step with the sampling timer. */
    static int rounds() {
        return (int) (Math.random() * 800_000);
    }

    static void repeat(double seconds, Job job) throws Exception {
        long end = clock.getCurrentThreadCpuTime() + (long) (seconds * 1e9);
        while (clock.getCurrentThreadCpuTime() < end) job.run();
    }

    /** About three quarters of the time in heavy(), and one in light(), behind JNI. */
    static void serve() {
        int rounds = rounds();
        long start = clock.getCurrentThreadCpuTime();
        sink = heavy(sink, rounds);
        long middle = clock.getCurrentThreadCpuTime();
        sink = bridge(sink, rounds);
        heavyNs += middle - start;
        lightNs += clock.getCurrentThreadCpuTime() - middle;
    }

    /** Short calls of many kinds, and garbage: prologues, stubs and the collector's barriers. */
    static void churn() {
        LongUnaryOperator[] steps = {x -> x + 1, x -> x * 3, x -> x ^ 5, Long::reverse};
        Map<String, List<Object>> lists = new HashMap<>();
        for (int i = 0; i < 5000; i++) {
            sink = steps[i % steps.length].applyAsLong(sink);
            List<Object> list = lists.computeIfAbsent("key" + i % 97, key -> new ArrayList<>());
            list.add(Arrays.copyOf(list.toArray(), 20));
        }
    }

    /** What TLS needs. The VM has assembly for these, which uses the stack and rbp as it likes. */
    static void encrypt() throws Exception {
        byte[] bytes = new byte[16384];
        for (String digest : new String[] {"SHA-1", "SHA-256", "SHA-512", "MD5"})
            bytes[0] = MessageDigest.getInstance(digest).digest(bytes)[0];
        Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
        cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(bytes, 0, 16, "AES"), new GCMParameterSpec(128, bytes, 0, 12));
        bytes = cipher.doFinal(bytes);
        new CRC32().update(Base64.getDecoder().decode(Base64.getEncoder().encode(bytes)));
        BigInteger number = new BigInteger(1, Arrays.copyOf(bytes, 128)).setBit(0);
        sink = number.shiftRight(3).modPow(BigInteger.valueOf(65537), number).longValue();
    }

    /** Each class is loaded, run and unloaded in turn, so the next takes the same memory. */
    static void reload(double seconds) throws Exception {
        byte[] bytes = Files.readAllBytes(Paths.get(classes, "Plugin00.class"));
        String template = new String(bytes, StandardCharsets.ISO_8859_1);
        for (int i = 10; i < 20; i++) {
            byte[] renamed = template.replace("Plugin00", "Plugin" + i).getBytes(StandardCharsets.ISO_8859_1);
            runPlugin(renamed, i, seconds / 10);
            System.gc();
        }
    }

    static void runPlugin(byte[] bytes, int number, double seconds) throws Exception {
        class Loader extends ClassLoader {
            final Class<?> loaded = defineClass(null, bytes, 0, bytes.length);
        }
        LongConsumer plugin = (LongConsumer) new Loader().loaded.getConstructor().newInstance();
        start("Plugin" + number, () -> plugin.accept((long) (seconds * 1e9))).join();
    }

    // Threads that sleep for good

    static Thread start(String name, Job job) {
        Thread thread = new Thread(() -> {
            try {
                job.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static class Step {
        void take() throws Exception {
            if (isWarm) Thread.sleep(Long.MAX_VALUE);
        }
    }

    /** Loading it deoptimises the frames that have inlined the method that it overrides. */
    static class OtherStep extends Step {
        @Override
        void take() {}
    }

    static void inner(Step step) throws Exception {
        step.take();
    }

    static void outer(Step step) throws Exception {
        inner(step);
    }

    static void descend(int depth, Job job) throws Exception {
        if (depth > 0) descend(depth - 1, job);
        else job.run();
    }

    static void compiled() throws Exception {
        Step step = new Step();
        while (true) descend(3, () -> outer(step));
    }

    static void nameThread(String name) {
        Thread.currentThread().setName(name);
    }

    static void rest() throws Exception {
        Lock lock = new ReentrantReadWriteLock().writeLock();
        Semaphore ready = new Semaphore(0);
        Thread holder = start("holder", () -> {
            lock.lock();
            synchronized (monitor) {
                ready.release();
                descend(150, () -> Thread.sleep(Long.MAX_VALUE));
            }
        });
        ready.acquire();
        start("monitor", () -> {
            synchronized (monitor) {
                sink++;
            }
        });
        start("lock", lock::lock);
        start("joiner", holder::join);
        start("semaphore", ready::acquire);
        start("waiter", () -> {
            synchronized (ready) {
                ready.wait();
            }
        });
        Executors.newFixedThreadPool(1, job -> new Thread(job, "worker")).submit(() -> sink++).get();
        // A pool that is all idle lets its threads end, in Java 8 after two seconds.
        ForkJoinPool pool = new ForkJoinPool(2);
        Semaphore occupied = new Semaphore(0);
        pool.submit(() -> {
            occupied.release();
            Thread.sleep(Long.MAX_VALUE);
            return null;
        });
        occupied.acquire();
        Semaphore named = new Semaphore(0);
        pool.execute(() -> {
            nameThread("stealer");
            named.release();
        });
        named.acquire();
        start("impatient", () -> {
            while (!lock.tryLock(200, TimeUnit.MILLISECONDS)) sink++;
        });
        Thread compiled = start("compiled", Service::compiled);
        while (clock.getThreadCpuTime(compiled.getId()) < 500_000_000) Thread.sleep(10);
        isWarm = true;
    }

    /** The caller keeps a lock, for which a thread tries too briefly to be read in its sleep. */
    static void fret() {
        Lock lock = new ReentrantReadWriteLock().writeLock();
        lock.lock();
        start("restless", () -> {
            while (!lock.tryLock(2, TimeUnit.MILLISECONDS)) sink++;
        });
    }

    /** Two writers queue behind the caller, which is a reader and so no owner. */
    static void share() throws Exception {
        table.readLock().lock();
        for (String name : new String[] {"first", "second"}) {
            Thread writer = start(name, () -> {
                table.writeLock().lock();
                Thread.sleep(Long.MAX_VALUE);
            });
            while (!table.hasQueuedThread(writer)) Thread.sleep(1);
        }
    }

    /** The caller keeps a new object's monitor while collections move it, and goes on running. */
    static void move(double seconds) throws Exception {
        Object moved = new Object();
        synchronized (moved) {
            Thread waiter = start("follower", () -> {
                synchronized (moved) {
                    sink++;
                }
            });
            while (waiter.getState() != Thread.State.BLOCKED) Thread.sleep(1);
            do {
                repeat(seconds, Service::churn);
                System.out.println("0 0");
            } while (input.readLine() != null);
        }
    }

    /** Six requests at a time, for two connections that each takes for a while. */
    static void exhaust() {
        Semaphore connections = new Semaphore(2, true);
        ExecutorService requests = Executors.newFixedThreadPool(6, job -> new Thread(job, "request"));
        for (int i = 0; i < 6; i++)
            requests.submit(() -> {
                while (true) {
                    connections.acquire();
                    Thread.sleep(20);
                    connections.release();
                }
            });
    }

    static void run(String job, double seconds) throws Exception {
        if (job.equals("serve")) repeat(seconds, Service::serve);
        if (job.equals("churn")) repeat(seconds, Service::churn);
        if (job.equals("encrypt")) repeat(seconds, Service::encrypt);
        if (job.equals("reload")) reload(seconds);
        if (job.equals("rest")) rest();
        if (job.equals("fret")) fret();
        if (job.equals("share")) share();
        if (job.equals("unshare")) table.readLock().unlock();
        if (job.equals("move")) move(seconds);
        if (job.equals("exhaust")) exhaust();
        if (job.equals("deoptimise")) Class.forName("Service$OtherStep");
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            heavyNs = lightNs = 0;
            run(line.split(" ")[0], Double.parseDouble(line.split(" ")[1]));
            System.out.println(heavyNs + " " + lightNs);
        }
        System.exit(0);
    }
}
