package condor

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/rule"
)

// The commands, by what becomes of them.
const (
	// taskCommands say what a task does, and may differ between those of one job.
	taskCommands = ` executable arguments environment initialdir input output error log universe noop_job
		should_transfer_files when_to_transfer_output transfer_executable transfer_input_files transfer_output_files transfer_output_remaps
		preserve_relative_paths transfer_checkpoint_files skip_filechecks `
	// needCommands say what a whole job of Lull's needs.
	needCommands = ` request_cpus request_memory request_disk request_gpus require_gpus gpus_minimum_memory requirements rank getenv
		max_retries retry_until success_exit_code on_exit_remove checkpoint_exit_code priority hold batch_name max_materialize
		container_image docker_image docker_network_type allowed_execute_duration allowed_job_duration deferral_time `
	// needless commands ask for what Lull does anyway, or tune what it doesn't have.
	needless = ` max_idle copy_to_spool image_size description job_lease_duration keep_claim_idle transfer_container docker_pull_policy
		encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files want_graceful_removal
		on_exit_hold_reason on_exit_hold_subcode periodic_hold_reason periodic_hold_subcode deferral_prep_time deferral_window
		job_machine_attrs job_machine_attrs_history_length job_ad_information_attrs ulog_execute_attrs match_list_length submit_event_notes `
	// ignored commands leave the result as it is.
	ignored = ` notification notify_user email_attributes accounting_group accounting_group_user nice_user concurrency_limits concurrency_limits_expr
		stream_output stream_error stream_input on_exit_hold periodic_hold periodic_release periodic_remove periodic_vacate leave_in_queue
		next_job_start_delay max_job_retirement_time job_max_vacate_time kill_sig kill_sig_timeout remove_kill_sig hold_kill_sig
		max_transfer_input_mb max_transfer_output_mb coresize stack_size log_xml dagman_log manifest manifest_dir run_as_owner load_profile
		encrypt_execute_directory starter_debug starter_log checkpoint_destination retry_request_memory want_io_proxy erase_output_and_error_on_restart `
	// refused commands would change the result.
	refused = ` output_destination output_directory transfer_plugins public_input_files skip_if_dataflow remote_initialdir
		container_target_dir container_service_names docker_override_entrypoint machine_count grid_resource jar_files java_vm_args
		x509userproxy use_x509userproxy use_scitokens scitokens_file use_oauth_services noop_job_exit_code noop_job_exit_signal
		cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week
		gpus_minimum_capability gpus_maximum_capability gpus_minimum_runtime cuda_version `
)

var errNothingLikeIt = errors.New("this is not supported, and leaving it out could change the result; take it out if you can do without it")

func isAmong(list, name string) bool {
	for word := range strings.FieldsSeq(list) {
		if word == name {
			return true
		}
	}
	return false
}

// nearestCommand returns the one that a name is likely a slip for, or "".
func nearestCommand(name string) string {
	name, commands := strings.ToLower(name), strings.Fields(taskCommands+needCommands)
	if slices.Contains(commands, name) {
		return ""
	} else if resource, ok := strings.CutPrefix(name, "request_"); ok { // what they all begin with is no likeness
		if near := rule.Nearest(resource, []string{"cpus", "memory", "disk", "gpus"}); near != "" {
			return "request_" + near
		}
		return ""
	}
	return rule.Nearest(name, commands)
}

// commandOf returns the command that a macro's key is another spelling of, or else the key.
func commandOf(key string) string {
	switch key {
	case "args":
		return "arguments"
	case "env":
		return "environment"
	case "stdin":
		return "input"
	case "stdout":
		return "output"
	case "stderr":
		return "error"
	case "initial_dir", "iwd":
		return "initialdir"
	case "prio":
		return "priority"
	case "jobbatchname", "my.jobbatchname":
		return "batch_name"
	case "my.singularityimage":
		return "container_image"
	case "requestcpus", "requestmemory", "requestdisk", "requestgpus", "my.requestcpus", "my.requestmemory", "my.requestdisk", "my.requestgpus":
		return "request_" + strings.TrimPrefix(strings.TrimPrefix(key, "my."), "request")
	case "shouldtransferfiles":
		return "should_transfer_files"
	case "whentotransferoutput":
		return "when_to_transfer_output"
	case "transferinputfiles":
		return "transfer_input_files"
	case "transferoutputfiles":
		return "transfer_output_files"
	case "transferoutputremaps":
		return "transfer_output_remaps"
	}
	return key
}

// command is one that a queue statement's jobs have.
type command struct {
	name, key string // key is that of its macro
	kind      string // the list that it is in
}

// commands lists those that are set, by a line or as a variable of the queue statement.
func (c *cluster) commands(variables []string) (set []command) {
	keys := slices.Collect(maps.Keys(c.defined))
	for _, name := range variables {
		keys = append(keys, keyOf(name))
	}
	slices.Sort(keys)
	_ = c.spend(100 * len(keys)) // the first job tells if that was too much
	for _, key := range slices.Compact(keys) {
		name := commandOf(key)
		attribute := "my." + strings.ReplaceAll(name, "_", "") // as in HTCondor, +RequestMemory goes before request_memory
		if direct := strings.HasPrefix(name, "request_") && commandOf(attribute) == name && c.defined[attribute] != nil; direct && key != attribute {
			if m := c.defined[key]; m != nil {
				m.used = true
			}
			continue
		} else if !direct && name != key && slices.Contains(keys, name) {
			continue
		}
		lists := []string{taskCommands, needCommands, needless, ignored, refused}
		switch i := slices.IndexFunc(lists, func(list string) bool { return isAmong(list, name) }); {
		case i >= 0:
			set = append(set, command{name, key, lists[i]})
		case strings.HasPrefix(name, "my."):
			set = append(set, command{name, key, needCommands})
		case strings.HasPrefix(name, "request_"):
			set = append(set, command{name, key, refused})
		}
	}
	return set
}

// values are the commands of one job, expanded. They keep the first error that is found in them.
type values struct {
	set map[string]*macro
	err error
}

// expandCommands returns the values of the job that is being queued, and a text that is the same for jobs with the same needs.
func (c *cluster) expandCommands(commands []command) (v *values, needs string, err error) {
	v = &values{set: make(map[string]*macro, len(commands))}
	for _, command := range commands {
		m := *c.find(command.key)
		if command.kind == ignored || command.kind == needless { // it may have what can't be expanded
			c.find(command.key).used = true
		} else if m.value, err = c.value(command.key); err != nil {
			return nil, "", m.fault(err)
		}
		m.value = trim(m.value)
		switch off := isAmong("false never", strings.ToLower(m.value)) || m.value == ""; {
		case command.kind == refused && !off && (m.value != "0" || strings.HasPrefix(command.name, "cron_")):
			if near := nearestCommand(command.name); strings.HasPrefix(near, "request_") {
				return nil, "", m.fault(errors.New("there is no such resource; did you mean " + near + "?"))
			}
			return nil, "", m.fault(errNothingLikeIt)
		case command.kind == ignored && !off:
			c.warn(m.place, m.name+" is ignored"+insteadOf(command.name))
		case command.kind == needCommands && m.value != "" && !strings.HasPrefix(command.name, "my."):
			needs += command.name + "=" + m.value + "\x00"
		}
		if m.value != "" || command.name == "transfer_output_files" {
			v.set[command.name] = &m
		}
	}
	for _, command := range commands { // a job's own attributes count only where its needs read them
		if attribute, ok := strings.CutPrefix(command.name, "my."); ok && strings.Contains(strings.ToLower(needs), attribute) {
			needs += command.name + "=" + v.text(command.name) + "\x00"
		}
	}
	return v, needs, c.spend(len(commands))
}

func insteadOf(command string) string {
	switch command {
	case "stream_output", "stream_error":
		return "; `lull logs --follow` shows what a task is writing"
	case "on_exit_hold", "periodic_release":
		return "; a task that fails stays until `lull retry`"
	case "periodic_hold", "periodic_remove":
		return "; --time limits how long a task runs"
	}
	return ""
}

func (v *values) has(name string) bool { return v.set[name] != nil }

func (v *values) text(name string) string {
	if m := v.set[name]; m != nil {
		return m.value
	}
	return ""
}

// check notes what is wrong with a command, if anything.
func (v *values) check(name string, err error) {
	if err != nil {
		v.err = cmp.Or(v.err, v.set[name].fault(err))
	}
}

// parsed returns a command's value, or fallback if it has none.
func parsed[T any](v *values, name string, fallback T, parse func(string) (T, error)) T {
	if !v.has(name) {
		return fallback
	}
	value, err := parse(v.text(name))
	v.check(name, err)
	return value
}

func (v *values) flag(name string, fallback bool) bool { return parsed(v, name, fallback, parseBool) }

func (v *values) whole(name string, fallback int) int {
	return parsed(v, name, fallback, func(text string) (int, error) {
		x, err := evaluateNumber(text, nil)
		return int(x), err
	})
}

// oneOf returns a command's value in lower case, which must be among some words.
func (v *values) oneOf(name, words string) string {
	value := strings.ToLower(unquoted(v.text(name)))
	if value != "" && !isAmong(words, value) {
		v.check(name, errors.New(value[:min(len(value), 40)]+" is not supported; give one of "+strings.ReplaceAll(words, " ", ", ")))
	}
	return value
}
