//! A channel keeps a message until its consumer is done with it.

use std::sync::{Arc, Mutex};
use std::thread;

use sledq::mpsc::{self, Receiver, RecvError, TryRecvError};
use sledq::{QueueOptions, State};
use tempfile::tempdir;

use crate::support::*;

fn filled(store: &Fixture, messages: &[u32]) -> Receiver<u32> {
    store.numbers().push_batch(messages).unwrap();
    store.channel("numbers").unwrap().1
}

#[test]
fn a_message_goes_at_the_next_receive_the_end_of_its_thread_or_the_drop_of_its_receiver() -> Outcome {
    let store = Fixture::new();
    let (receiver, in_hand) =
        (Arc::new(filled(&store, &[1, 2, 3, 4])), || listed(&store.numbers(), State::Running));
    assert_eq!((receiver.recv()?, in_hand()), (1, vec![1]));
    assert_eq!((receiver.recv()?, in_hand()), (2, vec![2]));

    let shared = receiver.clone();
    assert_eq!(thread::spawn(move || shared.recv()).join().unwrap()?, 3);
    assert_eq!(in_hand(), if cfg!(unix) { vec![2] } else { vec![2, 3] });
    drop(receiver);
    assert_eq!((census(&store.numbers()).as_str(), store.numbers().stats()?.totals.popped), ("1 ready", 3));
    Ok(())
}

#[test]
fn a_message_in_hand_counts_towards_no_length_bound_or_disconnect() -> Outcome {
    let store = Fixture::new();
    let (sender, receiver) =
        store.sync_channel_with::<u32>("numbers", 1, QueueOptions::new().lease(SECOND))?;
    sender.send(1)?;
    assert_eq!((receiver.recv()?, receiver.len()), (1, 0));
    sender.try_send(2)?;
    drop(sender);
    store.clock.advance(DAY);

    let other = receiver.clone();
    assert_eq!(spawn(move || [other.recv(), other.recv()]).join(), [Ok(2), Err(RecvError)]);
    assert_eq!(listed(&store.numbers(), State::Running), [1]);
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));
    assert_eq!(census(&store.numbers()), "");
    Ok(())
}

#[test]
fn the_message_of_a_panic_comes_first_at_the_next_open_and_not_before() -> Outcome {
    let mut store = Fixture::new();
    let receiver = filled(&store, &[1, 2, 3, 4, 5]);
    let (owned, shared) = (receiver.clone(), Arc::new(Mutex::new(receiver)));
    let give_up = |message: u32| panic!("cannot work on {message}");

    assert!(thread::spawn(move || owned.iter().for_each(give_up)).join().is_err());
    let sharer = shared.clone();
    let receive = move || sharer.lock().unwrap().recv().unwrap();
    let caught = receive.clone();
    assert!(thread::spawn(move || give_up(receive())).join().is_err());
    assert!(std::panic::catch_unwind(move || give_up(caught())).is_err());
    assert_eq!(Vec::from_iter(shared.lock().unwrap().iter()), [4, 5]);
    drop(shared);

    store.reopen();
    let claims = [(); 3].map(|()| claim_now(&store.numbers()));
    assert_eq!(claims.each_ref().map(|claim| (**claim, claim.attempt())), [(1, 2), (2, 2), (3, 2)]);
    Ok(())
}

#[test]
fn a_message_that_always_ends_its_process_fails_in_the_end() -> Outcome {
    let program = Program::new(|path| {
        let (_sender, receiver) = mpsc::channel::<u32>(path)?;
        // Unlike a kill, this runs the destructors of the thread's locals.
        let exit = move || std::process::exit(receiver.recv().unwrap() as i32);
        thread::spawn::<_, ()>(exit).join().map_err(|_| "it panicked".into())
    });
    let dir = tempdir()?;
    let open =
        || sledq::Store::open(dir.path())?.queue_with::<u32>("default", QueueOptions::new().max_attempts(2));
    open()?.push_batch(&[7, 8])?;
    assert_eq!([(); 3].map(|()| program.start(dir.path()).wait().code()), [7, 7, 8].map(Some));
    assert_eq!(listed(&open()?, State::Failed), [7]);
    Ok(())
}

#[test]
fn a_panic_is_noticed_under_a_hook_that_the_program_sets_later() -> Outcome {
    let program = Program::new(|path| {
        let (sender, receiver) = mpsc::channel::<u32>(path)?;
        [1, 2, 3].into_iter().try_for_each(|message| sender.send(message))?;
        receiver.clone().recv()?;
        std::panic::set_hook(Box::new(|_| {}));
        let receiver = Arc::new(receiver);
        let shared = receiver.clone();
        assert!(thread::spawn(move || panic!("cannot work on {:?}", shared.recv())).join().is_err());
        assert_eq!(receiver.recv()?, 3);
        Ok(())
    });
    let dir = tempdir()?;
    assert!(program.start(dir.path()).wait().success());
    assert_eq!(Vec::from_iter(mpsc::channel::<u32>(dir.path())?.1.try_iter()), [2]);
    Ok(())
}

#[cfg(feature = "async")]
#[test]
fn tasks_that_share_a_receiver_confirm_only_their_own_messages() {
    // In a process of its own, since a panic of any other test would keep a task's message too.
    let program = Program::new(|_| share_a_receiver_between_tasks());
    assert!(program.start("unused".as_ref()).wait().success());
}

#[cfg(feature = "async")]
fn share_a_receiver_between_tasks() -> Outcome {
    let store = Fixture::new();
    let receiver = Arc::new(filled(&store, &[1, 2, 3]));
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (got, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let start = |messages| {
        let (receiver, got) = (receiver.clone(), got.clone());
        runtime.spawn(async move {
            for _ in 0..messages {
                got.send(receiver.recv_async().await.unwrap()).unwrap();
            }
            std::future::pending::<()>().await
        })
    };
    let mut next = || runtime.block_on(arrivals.recv()).unwrap();
    let _slow = start(1);
    assert_eq!(next(), 1);
    let _quick = start(2);
    assert_eq!([next(), next()], [2, 3]);
    assert_eq!(listed(&store.numbers(), State::Running), [1, 3]);
    Ok(())
}

#[test]
fn a_damaged_message_is_kept_and_the_rest_are_received() -> Outcome {
    let dir = tempdir()?;
    let (sender, receiver) = mpsc::channel::<String>(dir.path())?;
    ('a'..='e').try_for_each(|letter| sender.send(letter.to_string().repeat(100_000)))?;
    drop(sender);
    let data = std::fs::read_dir(dir.path())?.map(|file| file.unwrap().path());
    let data = sorted(data).into_iter().find(|path| path.to_string_lossy().contains("data-")).unwrap();
    let mut bytes = std::fs::read(&data)?;
    bytes[150_000] ^= 1;
    std::fs::write(data, bytes)?;

    assert_eq!(String::from_iter(receiver.into_iter().flat_map(|text| text.chars().next())), "acde");
    assert_eq!(census(&sledq::PersistentQueue::<String>::open(dir.path())?), "1 failed");
    Ok(())
}

#[test]
fn a_loop_over_a_failed_store_panics_and_never_looks_drained() -> Outcome {
    struct Broken(std::sync::atomic::AtomicBool);
    impl sledq::internal::DiskObserver for Broken {
        fn before(&self, _: sledq::internal::DiskStep, _: &std::path::Path) -> std::io::Result<()> {
            if self.0.load(SeqCst) { Err(std::io::Error::other("the disk has failed")) } else { Ok(()) }
        }
    }
    use std::sync::atomic::Ordering::SeqCst;
    let disk = Arc::new(Broken(false.into()));
    let (sender, receiver) =
        sledq::Store::options().observe_disk(disk.clone()).open_temporary()?.channel("numbers")?;
    sender.send(1)?;
    drop(sender);
    disk.0.store(true, SeqCst);
    let panic = thread::spawn(move || receiver.iter().sum::<u32>()).join().unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("the disk has failed"));
    Ok(())
}

#[test]
fn a_stage_that_stops_because_the_next_is_gone_keeps_its_message() -> Outcome {
    let mut store = Fixture::new();
    let (input, (output, _)) = (filled(&store, &[1, 2, 3]), store.channel::<u32>("doubles")?);
    // It goes on after the first failure, and so is done with that message.
    let stage =
        move || input.iter().take_while(|&number| output.send(2 * number).is_ok() || number == 1).count();
    assert_eq!(thread::spawn(stage).join().unwrap(), 1);
    store.reopen();
    assert_eq!(drain(&store.numbers()), [2, 3]);
    Ok(())
}

#[cfg(feature = "async")]
#[test]
fn a_task_that_is_dropped_or_panics_keeps_its_message() -> Outcome {
    let mut store = Fixture::new();
    let receiver = filled(&store, &[1, 2, 3, 4]);
    let receive = || futures_executor::block_on(receiver.recv_async()).unwrap();
    assert!(std::panic::catch_unwind(|| panic!("at work on {}", receive())).is_err());
    // The next task on this thread has the same waker.
    assert_eq!(receive(), 2);
    drop(receiver);
    store.reopen();
    assert_eq!(drain(&store.numbers()), [1, 2, 3, 4]);
    Ok(())
}

#[cfg(feature = "async")]
#[test]
fn a_channel_does_not_end_while_a_dropped_receive_still_has_its_last_message() -> Outcome {
    // With this durability, a receive goes to a helper thread.
    let store = both_durabilities().pop().unwrap();
    for message in 0..100 {
        let receiver = filled(&store, &[message]);
        let received = match futures_util::FutureExt::now_or_never(receiver.recv_async()) {
            Some(received) => received?,
            None => futures_executor::block_on(receiver.claim_async()).map(|claim| (*claim, claim.ack()))?.0,
        };
        assert_eq!(received, message);
    }
    Ok(())
}
