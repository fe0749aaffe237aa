//! Random faults, and their end.

use super::world::{World, name};

const MOST_HOSTS: usize = 9;

/// Makes one, and says which.
pub fn inflict(world: &mut World) -> String {
    let (count, rng) = (world.hosts.len(), &mut world.rng);
    let (index, kind, coin) = (rng.usize(..count), rng.u8(..20), rng.bool());
    let node = name(index);
    if !world.cloud.members.contains(&node) || world.cloud.out_of_service.contains(&node) {
        return "nothing".into();
    }
    let what = match kind {
        0..=1 => {
            world.power_off(index);
            "loses power"
        }
        2..=4 => {
            world.boot(index);
            "restarts"
        }
        5 => {
            world.hosts[index].disk = None;
            world.boot(index);
            "is wiped"
        }
        6..=7 => {
            for host in &mut world.hosts {
                host.segment = world.rng.u8(..2);
            }
            "sees the LAN split"
        }
        8..=10 => {
            (world.hosts.iter_mut()).for_each(|it| (it.segment, it.is_deaf) = (0, false));
            "sees the LAN mended"
        }
        11..=12 => {
            world.set_uplink(index, !world.hosts[index].has_uplink);
            "gains or loses its uplink"
        }
        13 => {
            world.hosts[index].is_frozen ^= true;
            "freezes or thaws"
        }
        14 if coin => {
            world.hosts[index].is_deaf = true;
            "goes deaf"
        }
        14 => {
            world.hosts[index].disk_fails ^= true;
            "has its disk fail or recover"
        }
        15 => {
            world.loss = if coin { 0.15 } else { 0.0 };
            "sees the links get worse or better"
        }
        16 if count < MOST_HOSTS => {
            world.add_host();
            "gets a new peer"
        }
        17 if world.cloud.members.len() > world.cloud.out_of_service.len() + 1 => {
            world.power_off(index);
            match coin {
                true => world.cloud.members.remove(&node),
                false => world.cloud.out_of_service.insert(node.clone()),
            };
            world.publish();
            "is switched off, and deleted or declared so"
        }
        _ => {
            for index in in_service(world) {
                world.boot(index);
            }
            "restarts with all the others"
        }
    };
    format!("{node} {what}")
}

/// Those that were out of service come back too, with the disks that they had.
pub fn mend(world: &mut World) {
    world.loss = 0.0;
    world.cloud.out_of_service.clear();
    world.publish();
    for index in in_service(world) {
        let host = &mut world.hosts[index];
        (host.segment, host.is_deaf, host.is_frozen, host.disk_fails) = (0, false, false, false);
        world.set_uplink(index, true);
        if world.hosts[index].log.is_none() {
            world.boot(index);
        }
    }
}

fn in_service(world: &World) -> Vec<usize> {
    let serves = |index: &usize| {
        let (node, cloud) = (name(*index), &world.cloud);
        cloud.members.contains(&node) && !cloud.out_of_service.contains(&node)
    };
    (0..world.hosts.len()).filter(serves).collect()
}
