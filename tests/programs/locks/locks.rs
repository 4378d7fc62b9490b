// Blocks a thread for good on each of the standard library's ways to wait. Each is named for it.
use std::sync::{mpsc, Condvar, Mutex, RwLock};
use std::thread;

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
    start("channel", || {
        let (_sender, receiver) = mpsc::channel::<()>();
        receiver.recv().unwrap()
    });
    loop {
        thread::park();
    }
}
