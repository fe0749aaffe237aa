mod brake;
mod judge;
mod mesh;
mod pace;
mod planner;
mod settling;
mod voters;

fn at(second: u64) -> crate::Moment {
    crate::Moment::after_origin(std::time::Duration::from_secs(second))
}
