/** Service.java loads it under other names. */
public class Plugin00 implements Runnable {
    static volatile long sink;

    public Plugin00() {}

    @Override
    public void run() {
        for (int i = 0; i < 20; i++) sink = Service.light(sink, 1000) + System.nanoTime();
    }
}
