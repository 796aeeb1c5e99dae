// Package mesos reads the HTTP API of Mesos agents and masters, old and new.
// Replies hold tasks' command lines and environments, so it decodes only ids,
// names and figures. An executor's name is not among them: it quotes the command.
package mesos
