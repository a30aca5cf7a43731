//! Payloads that are stored with LZ4.

use sledq::{Codec, Compression, Filter, PersistentQueue, QueueOptions, State, Take};

use crate::support::*;

fn page(words: usize) -> String {
    "<li>item</li>".repeat(words) + "needle"
}

fn pages(store: &Fixture, compression: Compression) -> PersistentQueue<String> {
    store.queue_with("pages", QueueOptions::new().compression(compression)).unwrap()
}

#[test]
fn only_what_shrinks_is_compressed_and_the_setting_can_change() -> Outcome {
    let mut store = Fixture::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = String::from_iter((0..10_000).map(|_| rng.alphanumeric()));
    let mut sizes = Vec::new();
    for (compression, text) in
        [(Compression::None, &page(1000)), (Compression::Lz4, &page(1000)), (Compression::Lz4, &noise)]
    {
        let queue = pages(&store, compression);
        let before = queue.stats()?.bytes;
        queue.push(text)?;
        sizes.push((queue.stats()?.bytes - before) / 100);
    }
    assert_eq!(sizes, [130, 1, 100]);
    store.reopen();
    assert_eq!(store.queue::<String>("pages")?.settings()?.compression(), Compression::Lz4);
    assert_eq!(drain(&pages(&store, Compression::None)), [page(1000), page(1000), noise]);
    Ok(())
}

#[test]
fn every_way_to_take_a_job_gives_the_plain_payload() -> Outcome {
    for text in [page(100), page(500_000)] {
        let (store, log) = (Fixture::new(), Mailbox::new());
        let queue = pages(&store, Compression::Lz4);
        queue.push_batch(&vec![text.clone(); 7])?;
        let mut taken = Vec::from_iter(queue.pop()?);
        taken.extend(queue.pop_batch(1)?);
        taken.extend(queue.pop_many(Take::up_to(1))?.unwrap());
        let (payload, claim) = claim_now(&queue).into_parts();
        claim.ack_with("done")?;
        let untyped = store.existing_untyped_queue("pages")?.try_claim_unleased()?.unwrap();
        taken.extend([payload, untyped.text().unwrap().to_string()]);
        untyped.ack()?;
        let seen = log.clone();
        finish(
            store
                .pool(1)
                .serve_many(&queue, Take::up_to(2), move |texts, _| {
                    texts.into_iter().for_each(|text| seen.post(text));
                    Ok(())
                })
                .start()?,
        );
        taken.extend(log.take_all());
        assert!(taken == vec![text.clone(); 7] && listed(&queue, State::Completed) == vec![text; 4]);
    }
    Ok(())
}

#[test]
fn a_search_an_export_and_a_migration_see_plain_payloads() -> Outcome {
    let store = Fixture::new();
    let options = QueueOptions::new().compression(Compression::Lz4).codec(Codec::Json);
    let queue = store.queue_with("pages", options)?;
    let id = queue.push(&page(100))?;
    assert_eq!(queue.find(Filter::new().payload_contains("</li><li>item</li>needle")).count(), 1);
    assert!(
        export_of(&store).contains(&page(100))
            && store.stored(id).any_payload().to_string().contains(&page(100))
    );
    store.migrate("pages", QueueOptions::new().version(1), |old: String| vec![old])?;
    let queue = store.queue_with::<Vec<String>>("pages", QueueOptions::new().version(1))?;
    assert!(queue.stats()?.bytes < 200);
    assert_eq!(drain(&queue), [[page(100)]]);
    Ok(store.verify().map(drop)?)
}

#[test]
fn a_channel_and_a_repeat_compress_too() -> Outcome {
    let store = Fixture::new();
    let (sender, receiver) =
        store.channel_with("pages", QueueOptions::new().compression(Compression::Lz4))?;
    sender.send(page(1000))?;
    let queue = store.queue::<String>("pages")?;
    assert!(queue.stats()?.bytes < 200);
    claim_now(&queue).repeat_with(NO_TIME, &page(2000))?;
    assert!(queue.stats()?.bytes < 300);
    assert_eq!(receiver.recv()?, page(2000));
    Ok(())
}
