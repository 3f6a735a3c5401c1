use serde_json::{Value, json};

use super::readers::{Library, Reader};
use super::{awaited, kill_coordinator, three_nodes};

#[test]
fn killed_member_is_a_session_timeout_that_the_next_coordinator_still_knows() {
    let timeouts = [("group.consumer.min.session.timeout.ms", "6000"), ("group.consumer.session.timeout.ms", "6000")];
    let (mut cluster, cli) = three_nodes(&timeouts);
    cli.ok("topic create orders --partitions 2 --replicas 3");
    let start = |protocol: &'static str| {
        let mut settings = vec![("group.protocol", protocol), ("client.id", "doomed")];
        settings.extend(
            (protocol == "classic")
                .then_some([("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "200")])
                .into_iter()
                .flatten(),
        );
        Reader::start(Library::Java, &cli.servers, (protocol, "orders"), &settings)
    };
    let last = |history: &Value| history["rebalances"].as_array().unwrap().last().cloned().unwrap_or_default();
    let groups = ["classic", "consumer"];
    for reader in groups.map(start) {
        let history = awaited(&cli, &format!("group history {}", reader.group), |it| last(it)["partitions"] == 2);
        assert_eq!(history["rebalances"][0]["causes"][0]["kind"], "joined");
    }
    let histories = groups.map(|group| awaited(&cli, &format!("group history {group}"), |it| last(it)["members"] == 0));
    assert!(histories[0]["rebalances"][0]["causes"][0]["stated_reason"].is_string(), "{}", histories[0]);

    kill_coordinator(&mut cluster, &cli, "classic");
    for (group, history) in groups.into_iter().zip(histories) {
        assert_eq!(awaited(&cli, &format!("group history {group}"), |_| true), history);
        let (rebalance, member) = (last(&history), &last(&history)["causes"][0]);
        assert_eq!((&member["kind"], &member["client_id"]), (&json!("session_timed_out"), &json!("doomed")));
        let moved = json!([{ "topic": "orders", "partitions": [0, 1], "from": member["member_id"], "to": null }]);
        assert_eq!((&rebalance["protocol"], &rebalance["moves"]), (&json!(group), &moved));
        assert!(cli.ok(&format!("group history {group}")).contains("session timed out: "));
    }
    cli.refuses("group history nobody", "", "does not exist");
}
