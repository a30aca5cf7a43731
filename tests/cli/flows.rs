use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn a_batch_is_filled_sealed_retried_and_awaited() {
    for is_live in [false, true] {
        let sandbox = Sandbox::new();
        let _owner = is_live.then(|| sandbox.serve());
        sandbox.pipe("0\n1\n", "push s q --batch b --attempts 1").ok();
        let merge = sandbox.json("push s merges 1 --after-batch b")[0]["first_id"].clone();
        sandbox.run("batch wait s b --timeout 1ms").ends(1, "still open");
        sandbox.ok("batch seal s b");
        sandbox.run("push s q 2 --batch b").ends(1, "sealed");

        sandbox.run("work s q --until-finished $ exit $(cat)").ends(3, "");
        sandbox.run("batch wait s b").ends(3, "");
        let shown = &sandbox.json(&format!("show s merges {merge}"))[0];
        assert_eq!((&shown["state"], &shown["after_batches"]), (&json!("cancelled"), &json!(["b"])));
        assert_eq!(
            sandbox.json("batch show s b --members --state failed")[0]["payload"],
            json!({ "json": "1" })
        );

        assert_eq!(sandbox.json("batch retry s b"), [json!({ "retried": 1 })]);
        assert_eq!(sandbox.json("list s merges --state waiting").len(), 1);
        let waiting = sandbox.start("batch wait s b");
        sandbox.ok("work s q --until-finished $ true");
        waiting.finish().ok();
        assert_eq!(sandbox.json("batch list s")[0]["state"], "succeeded");
        assert_eq!(sandbox.ok("pop s merges"), "1\n");
        sandbox.ok("batch delete s b");
        sandbox.run("batch show s b").ends(1, "no batch named \"b\"");
    }
}

#[test]
fn a_job_waits_for_others_by_id() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q first --batch b");
    assert!(!sandbox.ok("stats s").contains("WAITING"));
    sandbox.run("push s q x --after 99").ends(1, "no job 99");
    sandbox.run("push s q x --after-batch typo").ends(1, "no batch named");
    sandbox.ok("push s q second --after 2");
    sandbox.ok("push s q cleanup --after 2 --when-finished");
    assert!(sandbox.ok("stats s").contains("WAITING"));
    assert!(sandbox.ok("stats s --prometheus").contains("sledq_jobs{queue=\"q\",state=\"waiting\"} 2"));

    assert_eq!(sandbox.json("batch cancel s b"), [json!({ "cancelled": 1 })]);
    assert_eq!((sandbox.count("cancelled"), sandbox.ok("pop s q").as_str()), (2, "cleanup\n"));
}
