// Blocks a thread for good on each of the standard library's ways to wait. Each is named for it.
use std::sync::{mpsc, Condvar, Mutex, RwLock};
use std::thread;
use std::time::Duration;

// Its data lies where glibc keeps a mutex's owner.
static MUTEX: Mutex<[u32; 4]> = Mutex::new([1; 4]);
static WRITTEN: RwLock<()> = RwLock::new(());
static SHARED: RwLock<()> = RwLock::new(());

fn start(name: &str, wait: fn()) {
    let named = thread::Builder::new().name(name.into());
    named.spawn(wait).unwrap();
}

fn main() {
    let _held = (MUTEX.lock(), WRITTEN.write(), SHARED.read());
    start("mutex", || drop(MUTEX.lock()));
    start("read_lock", || drop(WRITTEN.read()));
    start("write_lock", || drop(SHARED.write()));
    start("condition", || {
        drop(Condvar::new().wait(Mutex::new(()).lock().unwrap()))
    });
    // A condition's futex counts its notifications, and 3 is also a state of glibc's rwlock.
    start("notified", || {
        let condition = Condvar::new();
        (0..3).for_each(|_| condition.notify_one());
        drop(condition.wait(Mutex::new(()).lock().unwrap()))
    });
    start("timed_condition", || {
        let (condition, hour) = (Condvar::new(), Duration::from_secs(3600));
        (0..2).for_each(|_| condition.notify_one());
        drop(condition.wait_timeout(Mutex::new(()).lock().unwrap(), hour))
    });
    start("channel", || {
        let (_sender, receiver) = mpsc::channel::<()>();
        receiver.recv().unwrap()
    });
    loop {
        thread::park();
    }
}
