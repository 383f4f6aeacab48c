<plan format="hcclang-plan" version="4" name="allgather-6" target="aicpu" origin="compiled" counts="any" grain="2">
  <collective kind="allgather" ranks="6" in-place="true"/>
  <symmetry parts="1">
    <axis id="0" stride="1" length="2"/>
    <axis id="1" stride="2" length="3"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="6" width="1" tenant="1" axes="0 1"/>
    <slot id="1" kind="scratch" blocks="6" width="1" axes="0 1" copies="3"/>
    <queue id="0">
      <copy piece="0..1" src="0:output[0]" dst="0:slot0[0]"/>
      <signal to="1" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="4" flag="ready"/>
      <signal to="4" flag="ready"/>
      <wait from="2" flag="ready"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="0..1" src="0:slot0[0]" dst="1:slot2[0]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <copy piece="0..1" src="0:slot2[1]" dst="0:slot0[1]"/>
      <signal to="4" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="0..1" blocks="2" src="0:slot0[0]" dst="2:slot3[0]"/>
      <signal to="2" flag="1"/>
      <wait from="4" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="4" flag="0"/>
      <copy piece="0..1" blocks="2" src="0:slot0[0]" dst="4:slot2[0]"/>
      <signal to="4" flag="1"/>
      <wait from="2" flag="1"/>
      <copy piece="0..1" blocks="2" src="0:slot2[2]" dst="0:slot0[2]"/>
      <copy piece="0..1" blocks="6" src="0:slot0[0]" dst="0:output[0]"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <copy piece="0..1" blocks="2" src="0:slot3[4]" dst="0:slot0[4]"/>
      <signal to="0" flag="1"/>
    </queue>
  </rank>
</plan>
