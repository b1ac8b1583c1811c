@echo off
rem Runs this package's smoke programs, on a machine that has neither Python nor a compiler.
setlocal EnableExtensions DisableDelayedExpansion
set "required="
if "%~1"=="--require-device" (set "required=yes") else if not "%~1"=="" goto usage
if not "%~2"=="" goto usage
set "prefix=%~dp0"
set "scratch=%TEMP%\kiln-verify-%RANDOM%-%RANDOM%"
mkdir "%scratch%"
if errorlevel 1 exit /b 1
pushd "%scratch%"
set "status=0"

@CHECKS@

popd
rmdir /s /q "%scratch%"
exit /b %status%

:judge
for /f "usebackq tokens=1,2,*" %%a in (".output") do if "%%a"=="kiln-check" echo   %%b %%c
for /f "usebackq tokens=1,2" %%a in (".output") do if "%%a %%b"=="kiln-check failed" set "ended=1"
if not defined required goto judged
for /f "usebackq tokens=1,2" %%a in (".output") do if "%%a %%b"=="kiln-check no-device" set "ended=1"
:judged
if "%ended%"=="0" exit /b 0
for /f "usebackq tokens=1,*" %%a in (".output") do if not "%%a"=="kiln-check" echo   %%a %%b
set "status=1"
exit /b 0

:usage
echo usage: .\verify.cmd [--require-device] 1>&2
exit /b 2
