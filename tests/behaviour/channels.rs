//! `sledq::mpsc` does what `std::sync::mpsc` does, and keeps its backlog.

use sledq::mpsc::{self, RecvError, SendError, TryRecvError, TrySendError};
use sledq::{Error, Store};
use tempfile::tempdir;

use crate::support::*;

/// Makes two tests of each body: one on std's channel and one on ours. Only the import and the
/// constructor's arguments differ.
macro_rules! on_both_channels {
    ($(fn $name:ident($tx:ident, $rx:ident = $make:ident($($bound:expr)?)) $body:block)*) => {
        mod of_std {
            use std::sync::mpsc::*;
            use crate::support::*;
            $(#[test]
            fn $name() {
                let ($tx, $rx) = $make::<u32>($($bound)?);
                spawn(move || $body).join();
            })*
        }
        mod of_sledq {
            use sledq::mpsc::*;
            use crate::support::*;
            $(#[test]
            fn $name() {
                let dir = tempfile::tempdir().unwrap();
                let ($tx, $rx) = $make::<u32>(dir.path(), $($bound)?).unwrap();
                spawn(move || $body).join();
            })*
        }
    };
}

on_both_channels! {
    fn an_empty_channel_is_not_a_disconnected_one(tx, rx = channel()) {
        assert_eq!(rx.try_recv(), Err(TryRecvError::Empty));
        assert_eq!(rx.recv_timeout(SECOND / 1000), Err(RecvTimeoutError::Timeout));
        drop(tx);
        assert_eq!(rx.try_recv(), Err(TryRecvError::Disconnected));
        assert_eq!(rx.recv_timeout(HOUR), Err(RecvTimeoutError::Disconnected));
        assert_eq!(rx.recv(), Err(RecvError));
    }

    fn messages_come_in_order_even_after_the_sender_is_gone(tx, rx = channel()) {
        (1..=4).for_each(|message| tx.send(message).unwrap());
        assert_eq!(Vec::from_iter(rx.try_iter().take(2)), [1, 2]);
        drop(tx);
        assert_eq!(Vec::from_iter(&rx), [3, 4]);
    }

    fn iteration_ends_with_the_last_clone_of_the_sender(tx, rx = channel()) {
        for first in [0, 100, 200] {
            let tx = tx.clone();
            spawn(move || (first..first + 100).try_for_each(|message| tx.send(message)));
        }
        drop(tx);
        assert_eq!(sorted(rx), Vec::from_iter(0..300));
    }

    fn a_message_comes_back_if_the_receiver_is_gone(tx, rx = channel()) {
        drop(rx);
        assert_eq!(tx.send(1), Err(SendError(1)));
    }

    fn a_bounded_channel_is_full_and_then_disconnected(tx, rx = sync_channel(1)) {
        assert_eq!(tx.try_send(1), Ok(()));
        assert_eq!(tx.try_send(2), Err(TrySendError::Full(2)));
        assert_eq!(rx.recv(), Ok(1));
        assert_eq!(tx.try_send(3), Ok(()));
        drop(rx);
        assert_eq!(tx.try_send(4), Err(TrySendError::Disconnected(4)));
    }

    fn a_sender_waiting_for_room_learns_that_the_receiver_is_gone(tx, rx = sync_channel(1)) {
        tx.send(1).unwrap();
        let sender = spawn(move || tx.send(2));
        drop(rx);
        assert_eq!(sender.join(), Err(SendError(2)));
    }

    fn at_bound_zero_try_send_needs_a_waiting_receiver(tx, rx = sync_channel(0)) {
        assert_eq!(tx.try_send(1), Err(TrySendError::Full(1)));
        let receiver = spawn(move || rx.recv());
        wait_until(|| tx.try_send(2).is_ok());
        assert_eq!(receiver.join(), Ok(2));
    }

    fn at_bound_zero_try_recv_meets_a_waiting_sender(tx, rx = sync_channel(0)) {
        let sender = spawn(move || tx.send(1));
        wait_until(|| rx.try_recv() == Ok(1));
        assert_eq!(sender.join(), Ok(()));
    }

    fn at_bound_zero_exactly_the_received_messages_count_as_sent(tx, rx = sync_channel(0)) {
        let senders = [0, 1000, 2000].map(|first| {
            let tx = tx.clone();
            spawn(move || Vec::from_iter((first..).take_while(|&message| tx.send(message).is_ok())))
        });
        let received = sorted(rx.into_iter().take(200));
        assert_eq!(sorted(senders.into_iter().flat_map(Pending::join)), received);
    }
}

#[test]
fn the_backlog_outlives_both_ends() -> Outcome {
    let dir = tempdir()?;
    let (tx, rx) = mpsc::channel::<u32>(dir.path())?;
    (1..=3).try_for_each(|message| tx.send(message))?;
    rx.recv()?;
    drop((tx, rx));

    let (tx, rx) = mpsc::sync_channel::<u32>(dir.path(), 1)?;
    assert_eq!(tx.try_send(4), Err(TrySendError::Full(4)));
    assert_eq!(Vec::from_iter(rx.try_iter()), [2, 3]);
    Ok(())
}

#[test]
fn a_rendezvous_that_nobody_kept_leaves_no_message() -> Outcome {
    let store = Fixture::new();
    let (tx, rx) = store.sync_channel::<u32>("numbers", 0)?;
    let sender = blocked(&store.numbers(), move |_| tx.send(1));
    drop(rx);
    assert_eq!(sender.join(), Err(SendError(1)));
    assert_eq!(census(&store.numbers()), "");
    Ok(())
}

#[test]
fn cloned_receivers_share_the_messages_and_all_see_the_end() -> Outcome {
    let store = Fixture::new();
    let (tx, rx) = store.channel::<u32>("numbers")?;
    let receivers = [rx.clone(), rx.clone(), rx].map(|rx| blocked(&store.numbers(), |_| Vec::from_iter(rx)));
    (0..100).try_for_each(|message| tx.send(message))?;
    drop(tx);
    assert_eq!(sorted(receivers.into_iter().flat_map(Pending::join)), Vec::from_iter(0..100));
    Ok(())
}

#[test]
fn a_claimed_message_keeps_the_channel_connected() -> Outcome {
    let store = Fixture::new();
    let (tx, rx) = store.channel::<u32>("numbers")?;
    tx.send(1)?;
    drop(tx);
    let claim = rx.claim()?;
    assert_eq!(rx.try_recv(), Err(TryRecvError::Empty));
    claim.ack()?;
    assert_eq!(rx.try_recv(), Err(TryRecvError::Disconnected));
    Ok(())
}

#[test]
fn a_failure_looks_like_a_disconnect_and_keeps_its_cause() -> Outcome {
    let store = Fixture::with(Store::options().max_payload_bytes(1));
    let (tx, rx) = store.channel::<u32>("numbers")?;
    assert!(rx.error().is_none());
    assert_eq!(tx.send(u32::MAX), Err(SendError(u32::MAX)));
    assert!(matches!(rx.error(), Some(Error::TooLarge { .. })));

    store.close()?;
    assert_eq!(rx.recv(), Err(RecvError));
    assert!(matches!(tx.error(), Some(Error::StoreClosed)));
    Ok(())
}

#[test]
fn a_rendezvous_cut_short_by_a_close_does_not_both_return_and_keep_its_message() -> Outcome {
    let mut fixture = Fixture::new();
    let (tx, _rx) = fixture.sync_channel::<u32>("meeting", 0)?;
    let sending = blocked(&fixture.queue::<u32>("meeting")?, move |_| tx.send(7));
    fixture.reopen();
    assert_eq!((sending.join(), drain(&fixture.queue::<u32>("meeting")?)), (Ok(()), vec![7]));
    Ok(())
}

#[test]
fn the_ends_have_the_traits_of_the_standard_librarys() {
    fn has_them<T: Send + Unpin + std::fmt::Debug + std::panic::UnwindSafe + std::panic::RefUnwindSafe>(
        _: &T,
    ) {
    }
    let store = Fixture::new();
    let ((sender, receiver), (sync_sender, _)) =
        (store.channel::<u32>("a").unwrap(), store.sync_channel::<u32>("b", 1).unwrap());
    has_them(&(
        &sender,
        &sync_sender,
        &receiver,
        receiver.iter(),
        receiver.try_iter(),
        receiver.clone().into_iter(),
    ));
    assert!(std::panic::catch_unwind(|| sender.send(1)).unwrap().is_ok());
}

#[test]
fn a_channel_can_be_given_a_codec() -> Outcome {
    let (store, message) = (Fixture::new(), serde_json::json!({ "any": ["thing"] }));
    let json = || sledq::QueueOptions::new().codec(sledq::Codec::Json);
    let (sender, receiver) = store.channel_with("a", json())?;
    let (sync_sender, sync_receiver) = store.sync_channel_with("b", 1, json())?;
    sender.send(message.clone()).and(sync_sender.send(message.clone()))?;
    assert_eq!([receiver.recv()?, sync_receiver.recv()?], [message.clone(), message]);
    Ok(())
}
