//! Who this user is, and whom a directory's owner and access list let in.

use std::ffi::c_void;
use std::fs::File;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACL, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation,
    OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;
use windows_sys::Win32::System::SystemServices::{ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::calls::{check, own, wide};

const EVERYONE: &str = "S-1-1-0";
/// The system and the administrators, who are what root is elsewhere; then two names for whoever owns the file.
const TRUSTED: [&str; 4] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"];

/// What a directory allows to anyone but this user and the trusted. Each is named by its SID.
pub struct Strangers {
    pub owner: Option<String>,
    /// With the rights that each is given.
    pub allowed: Vec<(String, u32)>,
}

/// Memory that the system has allocated for us.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null, or came from a call that says to free it so.
        unsafe { LocalFree(self.0) };
    }
}

pub fn token() -> io::Result<OwnedHandle> {
    let mut token = ptr::null_mut();
    // SAFETY: on success `token` is a new handle.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        own(token)
    }
}

pub fn user() -> io::Result<String> {
    let (token, mut buffer, mut filled) = (token()?, [0u64; 32], 0);
    let (start, size) = (buffer.as_mut_ptr(), size_of_val(&buffer) as u32);
    // SAFETY: on success `buffer` begins with a `TOKEN_USER`, whose SID is further on in it.
    unsafe {
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, start.cast(), size, &mut filled))?;
        text_of((*start.cast::<TOKEN_USER>()).User.Sid)
    }
}

/// The owner is named, or an elevated process would give the directory to the administrators.
pub fn create_folder_for(user: &str, path: &Path) -> io::Result<()> {
    let descriptor = descriptor(&format!("O:{user}D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"))?;
    let attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor.0,
        bInheritHandle: 0,
    };
    // SAFETY: the path ends in a NUL, and the descriptor outlives the call.
    check(unsafe { CreateDirectoryW(wide(path).as_ptr(), &attributes) })
}

#[cfg(test)]
pub fn allow_everyone(rights: &str, path: &Path) -> io::Result<()> {
    let descriptor = descriptor(&format!("D:P(A;;FA;;;{})(A;;{rights};;;WD)", user()?))?;
    // SAFETY: the path ends in a NUL, and the descriptor outlives the call.
    check(unsafe {
        windows_sys::Win32::Security::SetFileSecurityW(
            wide(path).as_ptr(),
            DACL_SECURITY_INFORMATION,
            descriptor.0,
        )
    })
}

fn descriptor(rules: &str) -> io::Result<Local> {
    let (rules, mut descriptor) = (wide(rules), Local(ptr::null_mut()));
    // SAFETY: `rules` ends in a NUL.
    check(unsafe {
        let into = &mut descriptor.0;
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules.as_ptr(),
            SDDL_REVISION_1,
            into,
            ptr::null_mut(),
        )
    })?;
    Ok(descriptor)
}

pub fn strangers_to(user: &str, directory: &File) -> io::Result<Strangers> {
    let (mut owner, mut list, mut descriptor) = (ptr::null_mut(), ptr::null_mut(), Local(ptr::null_mut()));
    let (handle, wanted) =
        (directory.as_raw_handle(), OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION);
    let (no_group, no_audit) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the handle is open, and each pointer is null or to a place for the answer.
    let code = unsafe {
        GetSecurityInfo(
            handle,
            SE_FILE_OBJECT,
            wanted,
            &mut owner,
            no_group,
            &mut list,
            no_audit,
            &mut descriptor.0,
        )
    };
    if code != 0 {
        return Err(io::Error::from_raw_os_error(code as i32));
    }
    // SAFETY: both are null or point into `descriptor`.
    let (owner, mut allowed) = unsafe { (text_of(owner)?, grants(list)?) };
    let is_stranger = |sid: &String| sid != user && !TRUSTED.contains(&sid.as_str());
    allowed.retain(|(sid, _)| is_stranger(sid));
    Ok(Strangers { owner: Some(owner).filter(is_stranger), allowed })
}

/// # Safety
/// `list` is null or a valid access list.
unsafe fn grants(list: *const ACL) -> io::Result<Vec<(String, u32)>> {
    // SAFETY: the caller's promise.
    let Some(count) = unsafe { list.as_ref() }.map(|list| list.AceCount) else {
        // No list, as on FAT, keeps nobody out.
        return Ok(vec![(EVERYONE.into(), u32::MAX)]);
    };
    let mut grants = Vec::new();
    for index in 0..count {
        let mut rule = ptr::null_mut();
        // SAFETY: every rule begins with a header, and both kinds that allow go on with the rights and a SID.
        unsafe {
            check(GetAce(list, index.into(), &mut rule))?;
            let rule = rule.cast::<ACCESS_ALLOWED_ACE>();
            if [ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE]
                .contains(&(*rule).Header.AceType.into())
            {
                grants.push((text_of((&raw mut (*rule).SidStart).cast())?, (*rule).Mask));
            }
        }
    }
    Ok(grants)
}

/// # Safety
/// `sid` is null or a valid SID.
unsafe fn text_of(sid: PSID) -> io::Result<String> {
    if sid.is_null() {
        return Ok(EVERYONE.into());
    }
    let mut text = ptr::null_mut();
    // SAFETY: on success `text` ends in a NUL, and is ours to free.
    unsafe {
        check(ConvertSidToStringSidW(sid, &mut text))?;
        let _freed_after = Local(text.cast());
        let length = (0..).take_while(|index| *text.add(*index) != 0).count();
        Ok(String::from_utf16_lossy(slice::from_raw_parts(text, length)))
    }
}
