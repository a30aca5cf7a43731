//! The rules of a queue's groups, and how they stand.

#[cfg(feature = "postgres")]
use std::time::Duration;

use serde::{Deserialize, Serialize};
#[cfg(feature = "postgres")]
use serde_json::json;

use crate::calls::call::{Call, Effect};
use crate::engine::jobs::{listing, queues};
use crate::engine::runtime::engine::Engine;
use crate::model::{GroupChange, GroupRule, GroupStatus, QueueId, Result, Wait};
#[cfg(feature = "postgres")]
use crate::model::{Limits, Private, Timestamp, check_name};
#[cfg(feature = "postgres")]
use crate::postgres::link::rows::{RuleRow, Text};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};

/// One that says nothing, if none is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct GetGroupRule {
    pub queue: QueueId,
    pub group: String,
}

impl Call for GetGroupRule {
    type Reply = GroupRule;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<GroupRule> {
        engine.read(|_, state| {
            Ok(state
                .queues
                .get(self.queue)?
                .groups
                .as_ref()
                .map(|groups| groups.rule(&self.group).1)
                .unwrap_or_default())
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<GroupRule> {
        let rule = server.read::<Option<RuleRow>>(sql!("group_rule", self.queue, self.group.as_bytes()))?;
        Ok(rule.map(Into::into).unwrap_or_default())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeGroup {
    pub queue: QueueId,
    pub group: String,
    pub change: GroupChange,
}

impl Call for ChangeGroup {
    type Reply = ();
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        queues::change_group_rule(engine, self.queue, &self.group, |rule| self.change.apply(rule))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        check_name("group name", &self.group)?;
        let change = match self.change {
            GroupChange::Limits(limits) => limits.check().map(|()| json!({ "limits": Private(limits) }))?,
            GroupChange::PausedUntil(time) => json!({ "paused_until": time.map(|time| time.0) }),
        };
        server.run(sql!("change_group", self.queue, self.group.as_bytes(), change))
    }
}

/// In the order that [`PersistentQueue::groups`](crate::PersistentQueue::groups) gives, or by name if the first is given.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListGroups {
    pub queue: QueueId,
    pub first: Option<String>,
    pub max: usize,
}

impl Call for ListGroups {
    type Reply = Vec<GroupStatus>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<GroupStatus>> {
        listing::groups(engine, self.queue, self.first.as_deref(), self.max.min(MAX_GROUPS))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<GroupStatus>> {
        server.tidy()?;
        let max = self.max.min(MAX_GROUPS);
        let rows: Vec<GroupRow> = server.read(match &self.first {
            Some(first) => sql!("groups_by_name", self.queue, first.as_bytes(), max),
            None => sql!("group_statuses", self.queue, max),
        })?;
        Ok(rows.into_iter().map(Into::into).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetGroup {
    pub queue: QueueId,
    pub group: String,
}

impl Call for GetGroup {
    type Reply = GroupStatus;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<GroupStatus> {
        listing::group(engine, self.queue, &self.group)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<GroupStatus> {
        server.tidy()?;
        server.read::<GroupRow>(sql!("group_status", self.queue, self.group.as_bytes())).map(Into::into)
    }
}

const MAX_GROUPS: usize = 1024;

#[cfg(feature = "postgres")]
#[derive(Deserialize)]
struct GroupRow {
    name: Text,
    running: u32,
    backlog: u64,
    used: u64,
    limits: Private<Limits>,
    throttled_for: Option<Duration>,
    held_up_by: Option<crate::model::JobId>,
    paused_until: Option<i64>,
}

#[cfg(feature = "postgres")]
impl From<GroupRow> for GroupStatus {
    fn from(
        GroupRow { name, running, backlog, used, limits, throttled_for, held_up_by, paused_until }: GroupRow,
    ) -> Self {
        let (name, limits, paused_until) = (name.0, limits.0, paused_until.map(Timestamp));
        Self { name, running, backlog, used, limits, throttled_for, held_up_by, paused_until }
    }
}
