use std::io;

use crate::log::LogRecords;

/// A sensor that fails is logged once, and again only if it has worked in between.
#[derive(Default)]
pub struct SensorErrors(Vec<&'static str>);

impl SensorErrors {
    /// `consequence` names the sensor too.
    pub fn check<T>(
        &mut self,
        consequence: &'static str,
        reading: io::Result<T>,
        log: &mut LogRecords,
    ) -> Option<T> {
        match &reading {
            Ok(_) => self.0.retain(|failing| *failing != consequence),
            Err(_) if self.0.contains(&consequence) => {}
            Err(error) => {
                self.0.push(consequence);
                log.warn(format!("{consequence}: {error}"));
            }
        }
        reading.ok()
    }
}
