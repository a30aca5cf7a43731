//! The FIFO files, and a bare file as the floor under them all. None of them syncs unless its
//! name says so, and each operation reaches the operating system before it returns.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::time::Instant;

use futures_executor::block_on;
use queue_file::QueueFile;
use yaque::queue::ReceiverBuilder;

use crate::buffers::SET;
use crate::trial::{ALL, Outcome, Trial, figures};

/// By default yaque saves its read position every 250 items or 350 ms, and so repeats items after
/// a crash. That is its fast setting, and it is left on.
fn open_yaque(trial: &Trial) -> Outcome<(yaque::Sender, yaque::Receiver)> {
    Ok((yaque::Sender::open(trial.path())?, ReceiverBuilder::default().open(trial.path())?))
}

fn yaque_send(trial: &Trial, sender: &mut yaque::Sender) -> Outcome<()> {
    sender.try_send(&trial.payload).map_err(|_| "yaque refused a send".into())
}

async fn yaque_receive(trial: &Trial, receiver: &mut yaque::Receiver) -> Outcome<()> {
    let item = receiver.recv().await?;
    trial.check(Some(&*item))?;
    Ok(item.commit()?)
}

/// The receiver opens last, so that its file watcher does not slow the sends.
pub fn yaque_deep(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let mut sender = yaque::Sender::open(trial.path())?;
        (0..trial.jobs).try_for_each(|_| yaque_send(trial, &mut sender))?;
        let mut receiver = ReceiverBuilder::default().open(trial.path())?;
        block_on(async {
            for _ in 0..trial.jobs {
                yaque_receive(trial, &mut receiver).await?;
            }
            Ok(())
        })
    })
}

/// Like [`yaque_deep`], a set to a call.
pub fn yaque_batches(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let mut sender = yaque::Sender::open(trial.path())?;
        for _ in 0..trial.jobs / SET {
            sender.try_send_batch([&trial.payload; SET]).map_err(|_| "yaque refused a batch")?;
        }
        let mut receiver = ReceiverBuilder::default().open(trial.path())?;
        for _ in 0..trial.jobs / SET {
            let items = block_on(receiver.recv_batch(SET))?;
            items.iter().try_for_each(|item| trial.check(Some(item)))?;
            items.commit()?;
        }
        Ok(())
    })
}

pub fn yaque(trial: &Trial, depth: usize) -> Outcome {
    trial.rate(|| {
        trial.cycle(
            &mut open_yaque(trial)?,
            depth,
            |(sender, _)| yaque_send(trial, sender),
            |(_, receiver)| block_on(yaque_receive(trial, receiver)),
        )
    })
}

pub fn yaque_channel(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let (mut sender, mut receiver) = open_yaque(trial)?;
        std::thread::scope(|scope| {
            let sending = scope.spawn(|| (0..trial.jobs).try_for_each(|_| yaque_send(trial, &mut sender)));
            (0..trial.jobs).try_for_each(|_| block_on(yaque_receive(trial, &mut receiver)))?;
            sending.join().map_err(|_| "the sender panicked")?
        })
    })
}

pub fn queue_file(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let mut queue = QueueFile::open(trial.path())?;
        queue.set_sync_writes(false);
        queue.set_overwrite_on_remove(false);
        let take = |queue: &mut QueueFile| {
            trial.check(queue.peek()?)?;
            Ok(queue.remove()?)
        };
        trial.cycle(&mut queue, ALL, |queue| Ok(queue.add(trial.payload.as_bytes())?), take)
    })
}

/// One `write()` for each push and one `read()` for each pop.
pub fn bare(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let mut files = (File::create(trial.path())?, File::open(trial.path())?);
        let mut buffer = vec![0; trial.payload.len()];
        let take = |(_, reader): &mut (File, File)| {
            reader.read_exact(&mut buffer)?;
            trial.check(Some(&buffer))
        };
        trial.cycle(&mut files, ALL, |(writer, _)| Ok(writer.write_all(trial.payload.as_bytes())?), take)
    })
}

/// Like [`bare`], and synced once at the end, as a store is when it closes.
pub fn bare_then_synced(trial: &Trial) -> Outcome {
    trial.rate(|| {
        bare(trial)?;
        Ok(File::open(trial.path())?.sync_data()?)
    })
}

pub fn synced_appends(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let mut file = File::create(trial.path())?;
        Ok((0..trial.jobs)
            .try_for_each(|_| file.write_all(trial.payload.as_bytes()).and_then(|()| file.sync_data()))?)
    })
}

/// The cost of a system call that does next to nothing. The FIFO files make one or more for each job.
pub fn system_call(trial: &Trial) -> Outcome {
    let (mut file, started) = (File::create(trial.path())?, Instant::now());
    (0..trial.jobs).try_for_each(|_| file.stream_position().map(drop))?;
    Ok(figures([("ns", started.elapsed().as_nanos() as f64 / trial.jobs as f64)]))
}
